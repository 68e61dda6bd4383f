//! Whether loading, generating and dropping leaves memory behind.

use llama_hip::GenerateOptions;

use crate::arguments::Arguments;
use crate::result::Result;

pub fn run(arguments: &Arguments) -> Result<()> {
    let options = GenerateOptions::new().max_tokens(8);
    let mut baseline = None;
    println!("| cycle | resident KiB | against the first row |\n|---:|---:|---:|");
    for cycle in 1..=arguments.cycles {
        arguments
            .options
            .load(&arguments.model)?
            .chat()?
            .send_with("Hello", &options)?
            .finish()?;
        if cycle % arguments.cycles.div_ceil(10) == 0 {
            let resident = resident_kib()?;
            println!(
                "| {cycle} | {resident} | {:.3} |",
                resident / *baseline.get_or_insert(resident)
            );
        }
    }
    Ok(())
}

fn resident_kib() -> Result<f64> {
    let status =
        std::fs::read_to_string("/proc/self/status").map_err(|_| "--cycles needs Linux")?;
    let field = status
        .lines()
        .find_map(|line| line.strip_prefix("VmRSS:")?.strip_suffix("kB"));
    Ok(field
        .ok_or("the kernel reports no resident size")?
        .trim()
        .parse()?)
}

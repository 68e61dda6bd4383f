//! Ranks the lines of standard input by how near they are to a query: `search MODEL QUERY`.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [model, query] = &arguments[..] else {
        return Err("usage: search MODEL QUERY".into());
    };
    let lines: Vec<_> = std::io::stdin().lines().collect::<Result<_, _>>()?;
    let vectors = llama_hip::Model::load(model)?
        .embed([query].into_iter().chain(&lines))?
        .vectors;

    let cosine = |vector: &Vec<f32>| {
        vector
            .iter()
            .zip(&vectors[0])
            .map(|(a, b)| a * b)
            .sum::<f32>()
    };
    let mut ranked: Vec<_> = vectors[1..].iter().map(cosine).zip(&lines).collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    for (score, line) in ranked {
        println!("{score:.3} {line}");
    }
    Ok(())
}

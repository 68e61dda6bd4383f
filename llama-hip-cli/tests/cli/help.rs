//! The documented subcommands and flags. After a change, run with `INSTA_UPDATE=always`, and read the difference.

use crate::command::{Finish, llama_hip};

/// With that of each subcommand below it.
fn help(words: &[&str]) -> String {
    let all = [words, &["-h"]].concat();
    let own = llama_hip(all[0]).with(&all[1..]).text().replace(".exe", "");
    let listed = own.lines().skip_while(|line| *line != "Commands:").skip(1);
    let names = listed.map_while(|line| line.split_whitespace().next());
    let below = names
        .filter(|name| *name != "help")
        .map(|name| help(&[words, &[name]].concat()));
    format!("{own}\n{}", String::from_iter(below))
}

#[test]
fn each_subcommand_keeps_its_flags() {
    insta::assert_snapshot!("help", help(&[]));
}

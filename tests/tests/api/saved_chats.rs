//! Saved chats.

use std::fs;

use llama_hip::{Chat, Error, KvCache, Message, Model, Output, ToolCall};
use tempfile::TempDir;
use tests::{Rng, Synthetic};

use crate::support::{greedy_chat, in_child, load, load_file, message, on_cpu, tiny};

fn saved_conversation(model: &Model) -> (Chat, TempDir) {
    let (mut chat, folder) = (greedy_chat(model, 1), tempfile::tempdir().unwrap());
    chat.send("第一\nline").unwrap().finish().unwrap();
    chat.save(folder.path().join("chat")).unwrap();
    (chat, folder)
}

fn next_turn(chat: &mut Chat) -> Output {
    chat.send("more").unwrap().finish().unwrap()
}

#[test]
fn the_cache_is_used_only_by_the_same_model_and_settings() {
    for synthetic in [
        Synthetic::llama(),
        Synthetic::sliding_window(),
        Synthetic::recurrent(),
    ] {
        let file = synthetic.file();
        let (mut original, folder) = saved_conversation(&load_file(&file));
        let resume = |model: &Model| {
            let mut chat = greedy_chat(model, 1);
            chat.restore(folder.path().join("chat")).unwrap();
            next_turn(&mut chat)
        };
        let (expected, same) = (next_turn(&mut original), resume(&load_file(&file)));
        assert!(same.usage.cached_tokens > 0);
        assert_eq!(
            (same.usage.cached_tokens, same.tokens),
            (expected.usage.cached_tokens, expected.tokens)
        );

        for other in [
            load(&synthetic.seed(2)),
            on_cpu().kv_cache(KvCache::F32).load(&file).unwrap(),
        ] {
            let output = resume(&other);
            assert_eq!(
                (output.usage.cached_tokens, &output.prompt_tokens),
                (0, &expected.prompt_tokens)
            );
        }
    }
}

/// Every later release must open this.
const VERSION_1: &str = concat!(
    r#"{"format":"llama-hip-chat","version":1,"messages":[{"role":"system","content":"规则"},"#,
    r#"{"role":"user","content":"a\nb"},{"role":"assistant","content":"","reasoning":"hm","#,
    r#""tool_calls":[{"id":"1","name":"f","arguments":"{}"}]},"#,
    r#"{"role":"tool","content":"ok","tool_call_id":"1"}],"first_shown":0}"#,
);

#[test]
fn version_one_opens_whole_and_is_what_is_written() {
    let mut call = Message::assistant("");
    (call.reasoning, call.tool_calls) = ("hm".into(), vec![ToolCall::new("1", "f", "{}")]);
    let expected = [
        Message::system("规则"),
        Message::user("a\nb"),
        call,
        Message::tool_result("1", "ok"),
    ];

    let (mut chat, folder) = (tiny().chat().unwrap(), tempfile::tempdir().unwrap());
    let path = folder.path().join("我的 对话");
    for text in [
        VERSION_1.to_owned(),
        format!("\u{feff}{VERSION_1}\r\n"),
        format!("{VERSION_1}\nnot a cache"),
    ] {
        fs::write(&path, text).unwrap();
        chat.messages_mut().clear();
        chat.restore(&path).unwrap();
        assert_eq!(chat.messages(), expected);
    }
    chat.save(&path).unwrap();
    assert!(
        fs::read(&path)
            .unwrap()
            .starts_with(format!("{VERSION_1}\n").as_bytes())
    );
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

#[test]
fn a_file_that_cannot_be_opened_says_why_and_changes_nothing() {
    let (mut chat, folder) = saved_conversation(&tiny());
    let path = folder.path().join("other");
    assert!(matches!(chat.restore(&path), Err(Error::SavedChat { .. })));
    for (text, cause) in [
        ("", "not a saved chat"),
        (
            r#"{"format":"llama-hip-chat","version":3,"turns":[]}"#,
            "version 3",
        ),
    ] {
        fs::write(&path, text).unwrap();
        assert!(message(chat.restore(&path)).contains(cause));
    }
    assert!(matches!(
        chat.save(path.join("below a file")),
        Err(Error::SavedChat { .. })
    ));
    assert_eq!(chat.messages().len(), 2);
}

#[test]
fn two_thousand_damaged_files_open_or_give_an_error() {
    in_child(|| {
        let mut rng = Rng::new(crate::support::seed());
        let (mut chat, folder) = saved_conversation(&load(&Synthetic::llama().layers(1).width(64)));
        let path = folder.path().join("chat");
        let (intact, messages) = (fs::read(&path).unwrap(), chat.messages().to_vec());
        let first_line = intact.iter().position(|&byte| byte == b'\n').unwrap() + 1;

        for round in 0..2000 {
            let mut bytes = intact.clone();
            // Half go to the messages and the cache's header, which are a small part of the file.
            let at = rng.below(if round % 2 == 0 {
                first_line + 200
            } else {
                bytes.len()
            });
            match rng.below(3) {
                0 => bytes.truncate(at),
                1 => bytes[at] ^= 1 << rng.below(8),
                _ => drop(bytes.splice(at..at, rng.bits().to_le_bytes())),
            }
            fs::write(&path, bytes).unwrap();
            match chat.restore(&path) {
                Ok(()) => assert!(at < first_line || chat.messages() == messages),
                Err(error) => assert!(at < first_line, "{error}"),
            }
            if round % 20 < 2 {
                assert_eq!(next_turn(&mut chat).usage.generated_tokens, 1);
            }
        }
    });
}

#[test]
#[cfg(unix)]
fn the_next_save_removes_what_a_killed_one_left() {
    const MODEL: &str = "LLAMA_HIP_TEST_SAVING_MODEL";
    let talk = |model: &std::ffi::OsStr| {
        let mut chat = greedy_chat(&load_file(model), 1);
        chat.send("word word").unwrap().finish().unwrap();
        chat
    };
    if let Some(model) = std::env::var_os(MODEL) {
        return talk(&model).save("chat").unwrap();
    }
    let (model, folder) = (Synthetic::llama().file(), tempfile::tempdir().unwrap());
    let names = || {
        let entries = fs::read_dir(folder.path()).unwrap();
        Vec::from_iter(entries.map(|entry| entry.unwrap().file_name()))
    };
    // The system kills a process that writes past its limit on a file's size.
    let script = r#"ulimit -c 0 && ulimit -f 1 && exec "$0" --exact "$1""#;
    let killed = std::process::Command::new("sh")
        .args(["-c", script])
        .arg(std::env::current_exe().unwrap())
        .arg(std::thread::current().name().unwrap())
        .env(MODEL, &model)
        .current_dir(folder.path())
        .output();
    assert_eq!(killed.unwrap().status.code(), None);
    assert!(!names().is_empty() && !folder.path().join("chat").exists());

    let other = folder.path().join("other");
    talk(model.as_ref()).save(other).unwrap();
    assert_eq!(names(), ["other"]);
}

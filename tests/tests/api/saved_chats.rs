//! Saved chats.

use std::fs;

use llama_hip::{Chat, Error, KvCache, Message, Model, Output, ToolCall};
use tempfile::TempDir;
use tests::{Finished, Rng, Synthetic};

use crate::support::{greedy_chat, in_child, load, load_file, message, on_cpu, tiny};

fn saved_conversation(model: &Model) -> (Chat, TempDir) {
    let (mut chat, folder) = (greedy_chat(model, 1), tempfile::tempdir().unwrap());
    chat.send("第一\nline").output();
    chat.save(folder.path().join("chat")).unwrap();
    (chat, folder)
}

fn next_turn(chat: &mut Chat) -> Output {
    chat.send("more").output()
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

/// As the releases wrote them. Every later one must open these.
const STORED: [&[u8]; 2] = [
    include_bytes!("../../stored/chat-1"),
    include_bytes!("../../stored/chat-2"),
];

#[test]
fn each_version_opens_whole_and_is_what_is_written() {
    let mut call = Message::assistant("");
    (call.reasoning, call.tool_calls) = ("hm".into(), vec![ToolCall::new("1", "f", "{}")]);
    let mut expected = [
        Message::system("规则"),
        Message::user("a\nb"),
        call,
        Message::tool_result("1", "ok"),
    ];

    let (mut chat, folder) = (tiny().chat().unwrap(), tempfile::tempdir().unwrap());
    let path = folder.path().join("我的 对话");
    for stored in STORED {
        let line = str::from_utf8(stored.split(|&byte| byte == b'\n').next().unwrap()).unwrap();
        if stored == STORED[1] {
            let saved: serde_json::Value = serde_json::from_str(line).unwrap();
            let picture = serde_json::from_value(saved["messages"][1]["pictures"][0][1].clone());
            expected[1] = Message::user("a").picture(picture.unwrap()).text("\nb");
        }
        let edited = [
            line.to_owned(),
            format!("\u{feff}{line}\r\n"),
            format!("{line}\nnot a cache"),
        ];
        for bytes in edited.iter().map(String::as_bytes).chain([stored]) {
            fs::write(&path, bytes).unwrap();
            chat.messages_mut().clear();
            chat.restore(&path).unwrap();
            assert_eq!(chat.messages(), expected);
        }
        chat.save(&path).unwrap();
        assert!(
            fs::read(&path)
                .unwrap()
                .starts_with(format!("{line}\n").as_bytes())
        );
    }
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
        chat.send("word word").output();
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

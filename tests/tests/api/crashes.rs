//! Calls that abort, throw or corrupt memory through thinner bindings. Each runs in a child process.
//! What cannot be written at all is in llama-hip/src/misuse.rs.

use llama_hip::{
    ChatOptions, Constraint, Engine, EngineOptions, Error, FinishReason, GenerateOptions,
    ModelInfo, Tool,
};
use serde_json::json;
use tests::{Finished, Synthetic};

use crate::support::{greedy, in_child, letters, load, load_with, on_cpu, tiny};

#[test]
fn prompts_around_the_batch_and_context_sizes() {
    in_child(|| {
        for context in [2, 255, 600] {
            let mut session = load_with(
                &Synthetic::llama().layers(1),
                on_cpu().context_size(context),
            )
            .session()
            .unwrap();
            for length in [0, 1, 511, 512, 513, context - 1, context, context + 1] {
                session.clear();
                match session
                    .complete(letters(length), &greedy(2))
                    .and_then(|reply| reply.finish())
                {
                    Ok(output) => {
                        assert!((1..=context).contains(&length) && !output.tokens.is_empty())
                    }
                    Err(Error::TooLong { tokens, limit, .. }) => {
                        assert!((tokens, limit) == (length, context) && length > context)
                    }
                    Err(error) => assert!(
                        length == 0 && error.to_string().contains("empty"),
                        "{error}"
                    ),
                }
            }
        }
    });
}

#[test]
fn embedding_more_tokens_than_a_default_batch() {
    in_child(|| {
        let model = load(&Synthetic::encoder().layers(1).context_length(600));
        let texts = ["a ".repeat(598), "a".into(), "b".into()];
        assert_eq!(model.embed(&texts).unwrap().usage.prompt_tokens, 606);
        assert_eq!(model.embed(&texts[..1]).unwrap().usage.prompt_tokens, 600);
        assert!(matches!(
            model.embed(["a ".repeat(599)]),
            Err(Error::TooLong { .. })
        ));
    });
}

#[test]
fn every_number_of_texts_or_slots() {
    in_child(|| {
        let [encoder, decoder] = [Synthetic::encoder(), Synthetic::llama()]
            .map(|model| load_with(&model.layers(1), on_cpu().context_size(8)));
        for count in 1..=66 {
            for model in [&encoder, &decoder] {
                assert_eq!(model.embed(vec!["a"; count]).unwrap().vectors.len(), count);
            }
            let engine = Engine::new(&decoder, &EngineOptions::new().parallel(count)).unwrap();
            assert!(
                engine
                    .complete("a", &greedy(1))
                    .unwrap()
                    .blocking()
                    .finish()
                    .is_ok()
            );
        }
    });
}

#[test]
fn logits_or_a_reply_before_anything_is_evaluated() {
    in_child(|| {
        let model = tiny();
        assert!(model.session().unwrap().logits("").is_err());
        assert!(model.chat().unwrap().reply().is_err());
        assert!(model.embed([""]).is_err());
    });
}

#[test]
fn a_grammar_that_rejects_every_likely_token_or_has_ended() {
    in_child(|| {
        let options = GenerateOptions::new()
            .top_k(1)
            .constraint(Constraint::gbnf(r#"root ::= "zq~""#).unwrap());
        let model = tiny();
        let mut reply = model.complete("a", &options).unwrap();
        assert_eq!(
            reply.by_ref().map(Result::unwrap).collect::<String>(),
            "zq~"
        );
        assert!(reply.next().is_none());
        assert_eq!(reply.finish().unwrap().finish_reason, FinishReason::Stop);

        let unfinished = model.complete("a", &options.clone().max_tokens(1)).output();
        assert_eq!(
            (unfinished.text.as_str(), unfinished.finish_reason),
            ("z", FinishReason::Length)
        );
        let endless = model
            .complete("a", &options.ignore_end(true))
            .unwrap()
            .finish();
        assert!(matches!(endless, Err(Error::Constraint { .. })));
    });
}

#[test]
fn invalid_grammars() {
    in_child(|| {
        let model = tiny();
        for grammar in [
            "",
            "root",
            "other ::= \"a\"",
            "root ::= absent",
            "root ::= root \"a\"",
            "root ::= \"a\0\"",
            "root ::= \"a\"{99999999}",
            "root ::= <[99999999]>",
            "root ::= [z-a]",
        ] {
            let options = greedy(4).constraint(Constraint::gbnf(grammar).unwrap());
            let outcome = model
                .complete("a", &options)
                .and_then(|reply| reply.finish());
            assert!(
                matches!(outcome, Err(Error::Constraint { .. })),
                "{grammar:?}: {outcome:?}"
            );
        }
    });
}

#[test]
fn constraints_that_recurse_as_far_as_the_limits_allow() {
    in_child(|| {
        let chain = |length: usize| {
            let rules: String = (0..length)
                .map(|rule| format!("r{rule} ::= r{}\n", rule + 1))
                .collect();
            Constraint::gbnf(&format!("root ::= r0\n{rules}r{length} ::= \"a\""))
        };
        let links = (0..5000).map(|link| {
            (
                format!("d{link}"),
                json!({"$ref": format!("#/$defs/d{}", (link + 1) % 5000)}),
            )
        });
        let nested = (0..63).fold(
            json!({"type": "null"}),
            |inner, _| json!({"type": "array", "items": inner, "minItems": 1}),
        );
        let model = tiny();
        for (constraint, works) in [
            (chain(250), true),
            (chain(10_000), false),
            (Constraint::json_schema(&nested), true),
            (
                Constraint::json_schema(
                    &json!({"$defs": links.collect::<serde_json::Value>(), "$ref": "#/$defs/d0"}),
                ),
                false,
            ),
            (
                Constraint::regex(&format!("{}a{}", "(".repeat(5000), ")".repeat(5000))),
                false,
            ),
        ] {
            let outcome = constraint.and_then(|constraint| {
                model
                    .complete("a", &greedy(2).constraint(constraint))?
                    .finish()
            });
            assert_eq!(outcome.is_ok(), works, "{outcome:?}");
        }
    });
}

#[test]
fn tools_and_templates_that_recurse_as_far_as_the_limits_allow() {
    in_child(|| {
        let links = (0..5000).map(|link| {
            (
                format!("d{link}"),
                json!({"$ref": format!("#/$defs/d{}", link + 1)}),
            )
        });
        let mut parameters = json!({"$defs": links.collect::<serde_json::Value>(), "type": "object", "properties": {"a": {"$ref": "#/$defs/d0"}}});
        parameters["$defs"]["d5000"] = json!({"type": "null"});
        let model = load(&Synthetic::llama().context_length(1 << 19));
        for options in [
            ChatOptions::new()
                .template(tests::TOOL_TEMPLATE)
                .tool(Tool::new("a", "", parameters)),
            ChatOptions::new().template(format!("{{{{ {}1 }}}}", "(".repeat(100_000))),
        ] {
            let outcome = model
                .chat_with(options)
                .and_then(|mut chat| chat.send_with("a", &greedy(0))?.finish());
            assert!(
                matches!(
                    outcome,
                    Err(Error::Template { .. } | Error::InvalidInput { .. })
                ),
                "{:?}",
                outcome.map(|output| output.usage)
            );
        }
    });
}

#[test]
fn more_sequences_than_llama_cpp_or_a_batch_takes() {
    in_child(|| {
        let model = load_with(&Synthetic::llama(), on_cpu().context_size(2));
        let start = |parallel| Engine::new(&model, &EngineOptions::new().parallel(parallel));
        assert!(start(0).is_err() && start(257).is_err());
        let engine = start(256).unwrap();
        let responses: Vec<_> = (0..300)
            .map(|token| {
                engine
                    .complete(vec![token % 256], &greedy(2).ignore_end(true))
                    .unwrap()
            })
            .collect();
        assert!(
            responses.into_iter().all(|response| response
                .blocking()
                .finish()
                .unwrap()
                .tokens
                .len()
                == 2)
        );
    });
}

#[test]
fn metadata_that_is_absent_or_of_another_type() {
    in_child(|| {
        let file = Synthetic::llama()
            .set("llama.context_length", "long")
            .file();
        let info = ModelInfo::read(&file).unwrap();
        assert!(info.get("absent").is_none() && info.context_length().is_none());
        assert!(on_cpu().load(&file).is_err());
    });
}

#[test]
fn token_ids_outside_the_vocabulary() {
    in_child(|| {
        let model = tiny();
        for token in [model.info().vocabulary_size() as u32, u32::MAX] {
            assert!(matches!(
                model.detokenize(&[token]),
                Err(Error::UnknownToken { .. })
            ));
            assert!(matches!(
                model.token_bytes(token),
                Err(Error::UnknownToken { .. })
            ));
            assert!(matches!(
                model.complete(vec![token], &greedy(1)),
                Err(Error::UnknownToken { .. })
            ));
        }
    });
}

#[test]
fn an_exception_from_cpp() {
    in_child(|| {
        let mut chat = tiny().chat_with(ChatOptions::new().template("{% for m in messages %}{{ m.content }}{% if m.content == 'x' %}{{ absent() }}{% endif %}{% endfor %}")).unwrap();
        assert!(matches!(chat.send("x"), Err(Error::Template { .. })));
        assert!(chat.send("y").is_ok());
    });
}

#[test]
fn everything_outlives_the_model_and_the_values_that_it_was_made_from() {
    in_child(|| {
        let reply = {
            let adapter = Synthetic::lora().file();
            let model = load_with(&Synthetic::llama(), on_cpu().lora(&adapter, 1.0));
            let options =
                greedy(9).constraint(Constraint::gbnf(&String::from("root ::= [a-c]{4}")).unwrap());
            model.complete(String::from("a"), &options).unwrap()
        };
        assert_eq!(reply.finish().unwrap().text.len(), 4);
    });
}

#[test]
fn contexts_of_one_model_are_created_from_many_threads() {
    in_child(|| {
        let model = load(
            &Synthetic::llama()
                .set("llama.rope.scaling.type", "yarn")
                .set("llama.rope.scaling.factor", 2.0f32),
        );
        let generate = || model.complete("a", &greedy(4)).output().tokens;
        let expected = generate();
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| assert_eq!(generate(), expected));
            }
        });
    });
}

#[test]
#[cfg(target_os = "linux")]
fn memory_that_was_planned_for_and_is_then_refused() {
    in_child(|| {
        let model = Synthetic::llama().layers(32).context_length(1 << 19);
        let model = load_with(&model, on_cpu().context_size(1 << 19));
        let limit = std::process::Command::new("prlimit")
            .args([
                format!("--pid={}", std::process::id()),
                format!("--data={}", 1 << 29),
            ])
            .status();
        assert!(limit.unwrap().success());
        let error = model.session().unwrap_err();
        assert!(matches!(error, Error::OutOfMemory(_)), "{error}");
        assert_eq!(
            error.to_string(),
            format!("{}\nfix: {}", error.message(), error.fix().unwrap())
        );
    });
}

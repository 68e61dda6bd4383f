//! Real models against an independent implementation.

use std::sync::LazyLock;

use llama_hip::Model;
use tests::{Finished, cosine, minilm, reference, smollm2};

use crate::support::{greedy, greedy_chat, load_file};

pub static SMOLLM2: LazyLock<Model> = LazyLock::new(|| load_file(smollm2()));

#[test]
fn real_tokens_equal_the_reference() {
    for case in reference().tokenize {
        assert_eq!(SMOLLM2.tokenize(&case.text).unwrap(), case.tokens);
        assert_eq!(SMOLLM2.detokenize(&case.tokens).unwrap(), case.text);
    }
}

#[test]
fn real_completions_equal_the_reference() {
    let mut session = SMOLLM2.session().unwrap();
    for case in reference().complete {
        let mut reply = session
            .complete(&case.prompt, &greedy(case.tokens.len()))
            .unwrap();
        let streamed: String = reply.by_ref().map(Result::unwrap).collect();
        let output = reply.finish().unwrap();
        assert_eq!(
            (output.prompt_tokens, output.tokens),
            (case.prompt_tokens, case.tokens)
        );
        assert_eq!([output.text, streamed], [case.text.as_str(); 2]);
    }
}

#[test]
fn real_chats_equal_the_reference() {
    for case in reference().chat {
        let output = greedy_chat(&SMOLLM2, case.tokens.len())
            .send(&case.user)
            .output();
        assert_eq!(
            SMOLLM2.detokenize(&output.prompt_tokens).unwrap(),
            case.rendered
        );
        assert_eq!(
            (output.prompt_tokens, output.tokens, output.text),
            (case.prompt_tokens, case.tokens, case.text)
        );
    }
}

#[test]
fn real_embeddings_equal_the_reference() {
    let cases = reference().embed;
    let vectors = load_file(minilm())
        .embed(cases.iter().map(|case| &case.text))
        .unwrap()
        .vectors;
    assert_eq!(vectors.len(), cases.len());
    for (vector, case) in vectors.iter().zip(&cases) {
        let similarity = cosine(vector, &case.vector);
        println!("cosine {similarity}");
        assert!(similarity >= 0.999, "{similarity} for {:?}", case.text);
    }
}

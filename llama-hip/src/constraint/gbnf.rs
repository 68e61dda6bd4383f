//! Sampling under a GBNF grammar.

use llama_hip_schema::json::MAX_DEPTH;

use crate::native::Grammar;
use crate::sample::Sampler;
use crate::{Error, Result, Token};

/// llama.cpp recurses into parentheses. It limits chains of rules by itself.
pub(super) fn check_limits(grammar: &str) -> Result<()> {
    let mut depth = 0usize;
    let mut closer = None;
    let mut characters = grammar.chars();
    while let Some(character) = characters.next() {
        match (closer, character) {
            (Some('\n'), '\r') => closer = None,
            (Some(expected), _) if character == expected => closer = None,
            (Some('"' | ']'), '\\') => drop(characters.next()),
            (Some(_), _) => {}
            (None, '"') => closer = Some('"'),
            (None, '[') => closer = Some(']'),
            (None, '<') => closer = Some('>'),
            (None, '#') => closer = Some('\n'),
            (None, '(') => depth += 1,
            (None, ')') => depth = depth.saturating_sub(1),
            (None, _) => {}
        }
        if depth > MAX_DEPTH {
            let problem = format!("it nests more than {MAX_DEPTH} levels deep");
            return Err(Error::invalid("the grammar", problem, "simplify it"));
        }
    }
    Ok(())
}

/// Checking one token is quick and masking all of them is slow, so the model's own choice goes first.
pub(super) fn pick(
    grammar: &mut Grammar,
    logits: &mut [f32],
    sampler: &mut Sampler,
) -> Result<Token> {
    let mut is_masked = false;
    loop {
        let token = sampler.pick(logits).ok_or_else(Error::dead_end)?;
        if grammar.try_accept(token).map_err(Error::constraint)? {
            return Ok(token);
        }
        if !std::mem::replace(&mut is_masked, true) {
            grammar.mask(logits).map_err(Error::constraint)?;
        }
        logits[token as usize] = f32::NEG_INFINITY;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn only_real_parentheses_count(
            depth in 60..70usize,
            filler in select(vec![r#""(""#, r#""\")""#, "[)]", r"[\](]", "# ) \"\n", "# (\r", "<)>", ""]),
        ) {
            let grammar = format!("root ::= {}\"a\"{}", format!("({filler} ").repeat(depth), ")".repeat(depth));
            prop_assert_eq!(check_limits(&grammar).is_ok(), depth <= MAX_DEPTH);
        }
    }
}

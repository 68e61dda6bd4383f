use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::support::Held;

#[test]
fn numbers_end_at_the_precision_of_a_double() {
    let any = Held::to(&json!({"type": "number"}));
    for text in [
        "0",
        "0.0",
        "-3.141592653589793",
        "0.00012345678901234567",
        "6.62607015e-34",
        "1E+21",
        "5e-07",
    ] {
        assert!(any.allows(text), "{text}");
    }
    for text in ["3.14159265358979323", "1e999", "01", "1.", "1e"] {
        assert!(!any.allows(text), "{text}");
    }
    let share = Held::to(&json!({"exclusiveMinimum": 0, "exclusiveMaximum": 1}));
    assert!(share.allows("0.5") && share.allows("1e-9"));
    assert!(
        !["0", "0.0", "1", "0.99999999999999999"]
            .iter()
            .any(|text| share.allows(text))
    );
}

#[test]
fn integers_reach_the_ends_of_their_types() {
    for (schema, first, last) in [
        (
            json!({"type": "integer"}),
            i128::from(i64::MIN),
            i128::from(i64::MAX),
        ),
        (
            json!({"type": "integer", "format": "uint64"}),
            0,
            u64::MAX.into(),
        ),
        (
            json!({"type": "integer", "format": "int32", "not": {"const": 0}}),
            i32::MIN.into(),
            i32::MAX.into(),
        ),
    ] {
        let held = Held::to(&schema);
        let allowed =
            [first - 1, first, last, last + 1].map(|number| held.allows(&number.to_string()));
        assert_eq!(allowed, [false, true, true, false], "{schema}");
        assert_eq!(held.allows("0"), schema.get("not").is_none());
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_number_is_allowed_exactly_within_its_bounds(first in -3000..3000i32, span in 0..3000i32, scale in 0..4i32) {
        let scaled = |whole: i32| f64::from(whole) / 10f64.powi(scale);
        let kind = if scale == 0 { "integer" } else { "number" };
        let held = Held::to(&json!({"type": kind, "minimum": scaled(first), "maximum": scaled(first + span)}));
        for whole in [first - 1, first, first + span / 2, first + span, first + span + 1, 0, -first, first * 10] {
            prop_assert_eq!(held.allows(&scaled(whole).to_string()), (first..=first + span).contains(&whole), "{}", whole);
        }
    }

    #[test]
    fn a_number_always_ends_within_its_bounds(a in proptest::num::f64::NORMAL, b in -1e6..1e6f64, seed: u64) {
        let bounds = a.min(b)..=a.max(b);
        let text = Held::to(&json!({"minimum": bounds.start(), "maximum": bounds.end()})).longest(&mut tests::Rng::new(seed));
        prop_assert!(bounds.contains(&text.parse::<f64>().unwrap()), "{}", text);
    }
}

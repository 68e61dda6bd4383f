//! Numbers within bounds, as llguidance's terminals: regexes joined by `&`, `|` and `~`.

use super::range::Range;

/// Enough to tell any two doubles apart.
const SIGNIFICANT: usize = 17;
/// Between these, a number may be written without an exponent.
const PLAIN: (f64, f64) = (1e-20, 1e21);

pub(super) fn integer(first: i128, last: i128) -> String {
    let span =
        |least: u128, most: u128| between("/0|[1-9][0-9]*/", &least.to_string(), &most.to_string());
    let positive = (last >= 0).then(|| span(first.max(0).unsigned_abs(), last.unsigned_abs()));
    let negative = (first < 0).then(|| span(last.min(-1).unsigned_abs(), first.unsigned_abs()));
    signed(positive, negative)
}

/// A number that ends at a double's precision, or after `places` decimals.
pub(super) fn number(range: Range, places: Option<usize>) -> String {
    let Range { low, high, .. } = range;
    let positive = (high >= 0.0).then(|| magnitude(low.max(0.0).abs(), high.abs(), places));
    let negative = (low < 0.0).then(|| magnitude(-high.min(-0f64.next_up()), -low, places));
    signed(positive, negative)
}

fn signed(positive: Option<String>, negative: Option<String>) -> String {
    let negative = negative.map(|magnitude| format!(r#""-" ({magnitude})"#));
    Vec::from_iter(positive.into_iter().chain(negative)).join(" | ")
}

fn magnitude(low: f64, high: f64, places: Option<usize>) -> String {
    let mut forms = Vec::new();
    let least = if low == 0.0 { low } else { low.max(PLAIN.0) };
    let most = if high < PLAIN.0 {
        0.0
    } else {
        high.min(PLAIN.1)
    };
    if least <= most {
        let plain = between(&plain(), &least.to_string(), &most.to_string());
        forms.push(match places {
            None => plain,
            Some(0) => format!("{plain} & /[0-9]+/"),
            Some(places) => format!(r"{plain} & /[0-9]+(\.[0-9]{{1,{places}}})?/"),
        });
    }
    // Only the powers of ten that lie wholly within the bounds.
    let first = (low.max(f64::MIN_POSITIVE).log10().floor() as i128) + 1;
    let last = (high.max(f64::MIN_POSITIVE).log10().floor() as i128) - 1;
    if places.is_none() && first <= last {
        let mantissa = format!(r"/[1-9](\.[0-9]{{1,{}}})?[eE]/", SIGNIFICANT - 1);
        let span = |least: i128, most: i128| format!("/0?/ ({})", integer(least, most));
        let up = (last >= 0).then(|| format!(r"/\+?/ {}", span(first.max(0), last)));
        let down = (first < 0).then(|| span(-last.min(-1), -first));
        forms.push(format!("{mantissa} ({})", signed(up, down)));
    }
    if forms.is_empty() {
        forms.push(format!(r#""{high:e}""#));
    }
    forms.join(" | ")
}

fn plain() -> String {
    let mut forms = vec![format!(
        r"0(\.(0{{1,20}}|0{{0,20}}[1-9][0-9]{{0,{}}}))?",
        SIGNIFICANT - 1
    )];
    forms.extend((1..SIGNIFICANT).map(|whole| {
        format!(
            r"[1-9][0-9]{{{}}}(\.[0-9]{{1,{}}})?",
            whole - 1,
            SIGNIFICANT - whole
        )
    }));
    format!("/{}|[1-9][0-9]{{{},20}}/", forms.join("|"), SIGNIFICANT - 1)
}

/// What has the form `shape` and is at least `least` and at most `most`, both in plain digits.
fn between(shape: &str, least: &str, most: &str) -> String {
    let not_above = format!("{shape} & ~/{}/", above(most));
    match least {
        "0" => not_above,
        _ => format!(
            r"{not_above} & /{}|{}[0.]*/",
            above(least),
            least.replace('.', r"\.")
        ),
    }
}

/// Plain numbers greater than `bound`. It also matches text that is no number.
fn above(bound: &str) -> String {
    let (whole, fraction) = bound.split_once('.').unwrap_or((bound, ""));
    let step = |digit: u8, after_greater: &str, after_equal: String| match digit {
        b'9' => format!("9{after_equal}"),
        _ => format!(
            "([{}-9]{after_greater}|{}{after_equal})",
            char::from(digit + 1),
            char::from(digit)
        ),
    };
    let decimals = fraction
        .bytes()
        .rfold("0*[1-9][0-9]*".into(), |rest, digit| {
            step(digit, "[0-9]*", rest)
        });
    let as_long = whole
        .bytes()
        .rev()
        .enumerate()
        .fold(format!(r"\.{decimals}"), |rest, (left, digit)| {
            step(digit, &format!(r"[0-9]{{{left}}}(\.[0-9]*)?"), rest)
        });
    format!(r"[0-9]{{{},}}(\.[0-9]*)?|{as_long}", whole.len() + 1)
}

//! The string formats that are enforced. Any other is an annotation.
//!
//! The patterns keep to the syntax that both the `regex` crate and llama.cpp read.

/// Regexes without anchors.
pub(super) struct Format {
    /// What every common validator accepts, and what comes to an end.
    pub(super) generated: String,
    /// Wider, for text that no grammar held.
    pub(super) accepted: String,
}

const HEX: &str = "[0-9a-fA-F]";
const DATE: &str = "(([1-9][0-9]{3}|0[1-9][0-9]{2}|00[1-9][0-9]|000[1-9])-\
    ((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|\
    ([0-9]{2}(0[48]|[2468][048]|[13579][26])|(0[48]|[2468][048]|[13579][26])00)-02-29)";
const CLOCK: &str = "([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]([.][0-9]{1,9})?";
const ZONE: &str = "(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])";
const ANY_TIME: &str = "[0-2][0-9]:[0-5][0-9](:[0-6][0-9]([.][0-9]+)?)?([Zz]|[+-][0-9:]+)?";
const BYTE: &str = "(25[0-5]|2[0-4][0-9]|1[0-9]{2}|[1-9]?[0-9])";
const LABEL: &str = "[a-zA-Z0-9]([a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?";
const PORT: &str =
    "([1-9][0-9]{0,3}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5])";

pub(super) fn lookup(name: &str) -> Option<Format> {
    let ipv4 = || format!("({BYTE}[.]){{3}}{BYTE}");
    let (generated, accepted) = match name {
        "date" => (DATE.into(), None),
        "time" => (format!("{CLOCK}{ZONE}"), Some(ANY_TIME.into())),
        "date-time" => (
            format!("{DATE}T{CLOCK}{ZONE}"),
            Some(format!("{DATE}[Tt ]{ANY_TIME}")),
        ),
        // These two are what schemars calls times without a zone.
        "partial-time" => (CLOCK.into(), Some(ANY_TIME.into())),
        "partial-date-time" => (
            format!("{DATE}T{CLOCK}"),
            Some(format!("{DATE}T{ANY_TIME}")),
        ),
        "duration" => (duration(), Some("-?P[0-9.,YMWDTHS]+".into())),
        "uuid" => (uuid(HEX, HEX), None),
        "uuid1" | "uuid3" | "uuid4" | "uuid5" | "uuid6" | "uuid7" | "uuid8" => {
            (uuid(&name[4..], "[89abAB]"), None)
        }
        "ipv4" => (ipv4(), None),
        "ipv6" => (ipv6(), Some("[0-9a-fA-F.]*:[0-9a-fA-F:.]+".into())),
        "ip" | "ipvanyaddress" => (
            format!("{}|{}", ipv4(), ipv6()),
            Some("[0-9a-fA-F:.]+".into()),
        ),
        "hostname" => (format!("{LABEL}([.]{LABEL})*"), None),
        "email" => {
            let word = "[a-zA-Z0-9_'+-]+";
            let generated = format!("{word}([.]{word})*@({LABEL}[.])+[a-zA-Z]{{2,24}}");
            (generated, Some("[^@ ]+@[^@ ]+".into()))
        }
        "uri" => (uri(), Some("[a-zA-Z][a-zA-Z0-9+.-]*:[^ ]*".into())),
        // Decoders take any padding bits, and so does the pattern that zod adds.
        "base64" | "byte" => (
            base64("[a-zA-Z0-9+/]"),
            Some("([a-zA-Z0-9+/]{4})*([a-zA-Z0-9+/]{2}==|[a-zA-Z0-9+/]{3}=)?".into()),
        ),
        "base64url" => (base64("[a-zA-Z0-9_-]"), Some("[a-zA-Z0-9_-]*=*".into())),
        _ => return None,
    };
    let accepted = accepted.unwrap_or_else(|| generated.clone());
    Some(Format {
        generated,
        accepted,
    })
}

fn uuid(version: &str, variant: &str) -> String {
    format!("{HEX}{{8}}-{HEX}{{4}}-{version}{HEX}{{3}}-{variant}{HEX}{{3}}-{HEX}{{12}}")
}

/// RFC 3339, appendix A.
fn duration() -> String {
    let n = "[0-9]{1,6}";
    let time = format!("T({n}H({n}M({n}S)?)?|{n}M({n}S)?|{n}S)");
    format!("P(({n}Y({n}M({n}D)?)?|{n}M({n}D)?|{n}D)({time})?|{time}|{n}W)")
}

fn ipv6() -> String {
    let group = format!("{HEX}{{1,4}}");
    let groups = |least: usize, most: usize| match most {
        0 => String::new(),
        _ if least == 0 => format!("({group}(:{group}){{0,{}}})?", most - 1),
        _ => format!("{group}(:{group}){{{}}}", most - 1),
    };
    let shortened =
        (0..8).map(|before| format!("{}::{}", groups(before, before), groups(0, 7 - before)));
    format!(
        "{}|{}",
        groups(8, 8),
        shortened.collect::<Vec<_>>().join("|")
    )
}

fn uri() -> String {
    let unit = |more: &str| format!("([a-zA-Z0-9._~!$&'()*+,;=:{more}-]|%{HEX}{{2}})");
    let (user, segment, path, query) = (unit(""), unit("@"), unit("@/"), unit("@/?"));
    let host = format!(
        "([a-zA-Z0-9_-]+[.])*[a-zA-Z][a-zA-Z0-9-]*|({BYTE}[.]){{3}}{BYTE}|\\[[0-9a-f:]+\\]"
    );
    let located = format!("//({user}+@)?({host})(:{PORT})?(/{path}*)?");
    format!(
        "[a-z][a-z0-9+.-]{{0,31}}:({located}|(/|///)?{segment}{path}*)([?]{query}*)?(#{query}*)?"
    )
}

/// The bits that pad the last character are zero.
fn base64(digit: &str) -> String {
    format!("({digit}{{4}})*({digit}[AQgw]==|{digit}{{2}}[AEIMQUYcgkosw048]=)?")
}

/// The digits that pydantic's `Decimal` may have.
#[derive(Clone, Copy, Debug)]
pub(super) struct Decimal {
    pub(super) whole: usize,
    pub(super) places: usize,
    pub(super) total: usize,
}

impl Decimal {
    /// The precision of Python's default context.
    const DIGITS: usize = 28;

    /// pydantic's patterns look ahead, and some lack an anchor, so they are read for their counts.
    pub(super) fn of_pattern(pattern: &str) -> Option<Self> {
        let rest = pattern.strip_prefix(r"^(?!^[-+.]*$)[+-]?0*")?;
        let count_after = |opening: &str| {
            let count = rest.split_once(opening)?.1.split_once('}')?.0;
            count.parse::<usize>().ok()
        };
        let count = |opening| {
            count_after(opening)
                .unwrap_or(Self::DIGITS)
                .min(Self::DIGITS)
        };
        let (whole, places) = (
            count(r"(?:\d{0,"),
            count(r"\.\d{0,").min(count(r"\.?\d{0,")),
        );
        let total =
            count_after("]{1,").map_or(usize::MAX, |with_point| with_point.saturating_sub(1));
        Some(Self {
            whole,
            places,
            total: total.min(whole + places),
        })
    }

    pub(super) fn is_limited(&self) -> bool {
        self.total < 2 * Self::DIGITS
    }

    pub(super) fn generated(&self) -> String {
        let fraction = |whole: usize| match self.places.min(self.total - whole) {
            0 => String::new(),
            places => format!("([.][0-9]{{1,{places}}})?"),
        };
        let mut forms = vec![format!("0{}", fraction(0))];
        if self.whole > 0 && self.total == self.whole + self.places {
            forms.push(format!(
                "[1-9][0-9]{{0,{}}}{}",
                self.whole - 1,
                fraction(self.whole)
            ));
        } else {
            let lengths = 1..=self.whole.min(self.total);
            forms.extend(
                lengths.map(|whole| format!("[1-9][0-9]{{{}}}{}", whole - 1, fraction(whole))),
            );
        }
        format!("-?({})", forms.join("|"))
    }
}

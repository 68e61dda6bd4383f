//! Recent responses, which a later request can name instead of repeating. They are kept only in RAM.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::http::StatusCode;
use llama_hip::Diagnostic;
use llama_hip::worker::RequestError;
use llama_hip::worker::memory::JsonSize;
use serde_json::Value;

use crate::error::ApiError;

const CAPACITY: usize = 64 << 20;
/// Of the stored items that one request names, since a small request could otherwise grow without end.
const MAX_RECALLED: usize = 32 << 20;
/// More than the pointers, the maps' nodes and the allocator take for a text or a response.
const TEXT_OVERHEAD: usize = 64;
const ENTRY_OVERHEAD: usize = 512;

static STORE: Mutex<Store> = Mutex::new(Store::new(CAPACITY));

/// Whoever knows it can read the response, so it is random.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Id(u128);

impl Id {
    pub fn new() -> Result<Self, ApiError> {
        let mut bytes = [0; 16];
        getrandom::fill(&mut bytes).map_err(|error| {
            let cause = format!("the system gives no random numbers: {error}");
            RequestError::internal(Diagnostic::new(cause, "ask again"))
        })?;
        Ok(Self(u128::from_le_bytes(bytes)))
    }

    pub fn parse(text: &str) -> Option<Self> {
        Self::from_digits(text.strip_prefix("resp_")?)
    }

    fn from_digits(digits: &str) -> Option<Self> {
        u128::from_str_radix(digits, 16).ok().map(Self)
    }

    /// The id of one of the response's output items.
    pub fn item(self, prefix: &str, index: usize) -> String {
        format!("{prefix}_{:032x}{index:04x}", self.0)
    }

    fn parse_item(text: &str) -> Option<(Self, usize)> {
        let (digits, index) = text.split_once('_')?.1.split_at_checked(32)?;
        Some((
            Self::from_digits(digits)?,
            usize::from_str_radix(index, 16).ok()?,
        ))
    }
}

impl fmt::Display for Id {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "resp_{:032x}", self.0)
    }
}

/// As JSON text, whose size is known, and many times smaller than that of parsed values.
pub type Items = Arc<[Box<str>]>;

pub fn to_items<'a>(values: impl IntoIterator<Item = &'a Value>) -> Items {
    (values.into_iter().map(|value| value.to_string().into())).collect()
}

pub struct StoredResponse {
    /// The input holds only what followed this one.
    pub previous: Option<Id>,
    pub input: Items,
    pub output: Items,
    pub response: Box<str>,
}

fn size(texts: &[Box<str>]) -> usize {
    texts.iter().map(|text| text.len() + TEXT_OVERHEAD).sum()
}

impl StoredResponse {
    fn size(&self) -> usize {
        size(&self.input) + size(&self.output) + self.response.len() + ENTRY_OVERHEAD
    }
}

/// The least recently used response is evicted first.
struct Store {
    capacity: usize,
    size: usize,
    /// Each with the time of its last use.
    entries: BTreeMap<Id, (u64, Arc<StoredResponse>)>,
    by_use: BTreeMap<u64, Id>,
    clock: u64,
}

impl Store {
    const fn new(capacity: usize) -> Self {
        Self {
            capacity,
            size: 0,
            entries: BTreeMap::new(),
            by_use: BTreeMap::new(),
            clock: 0,
        }
    }

    fn keep(&mut self, id: Id, stored: StoredResponse) {
        self.remove(id);
        if stored.size() > self.capacity {
            return;
        }
        self.size += stored.size();
        self.clock += 1;
        self.entries.insert(id, (self.clock, Arc::new(stored)));
        self.by_use.insert(self.clock, id);
        while self.size > self.capacity
            && let Some((_, &oldest)) = self.by_use.first_key_value()
        {
            self.remove(oldest);
        }
    }

    fn get(&mut self, id: Id) -> Option<Arc<StoredResponse>> {
        let (used, stored) = self.entries.get_mut(&id)?;
        self.clock += 1;
        self.by_use.remove(&std::mem::replace(used, self.clock));
        self.by_use.insert(self.clock, id);
        Some(Arc::clone(stored))
    }

    fn remove(&mut self, id: Id) -> bool {
        let Some((used, stored)) = self.entries.remove(&id) else {
            return false;
        };
        self.by_use.remove(&used);
        self.size -= stored.size();
        true
    }
}

fn lock() -> MutexGuard<'static, Store> {
    STORE.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn keep(id: Id, stored: StoredResponse) {
    lock().keep(id, stored);
}

pub fn get(id: Id) -> Option<Arc<StoredResponse>> {
    lock().get(id)
}

/// Says whether it was there.
pub fn remove(id: Id) -> bool {
    lock().remove(id)
}

pub fn missing(status: StatusCode, code: &'static str, id: &str) -> ApiError {
    let cause = format!(
        "{id:.80?} was not found: the server keeps the latest {} MiB of responses, until it stops",
        CAPACITY >> 20
    );
    let fix = "send the whole conversation in `input`, with each answer's `output` items";
    ApiError::new(status, code, Diagnostic::new(cause, fix))
}

/// What one request takes from the store.
#[derive(Default)]
pub struct Recall {
    size: usize,
    /// It has the limits of a body too, since it is parsed as one is.
    json: JsonSize,
}

impl Recall {
    /// The response with this id and those before it, oldest first.
    pub fn chain(&mut self, id: &str) -> Result<VecDeque<Arc<StoredResponse>>, ApiError> {
        const PARAM: &str = "previous_response_id";
        let missing = |id: &str| {
            missing(StatusCode::BAD_REQUEST, "previous_response_not_found", id).at(PARAM)
        };
        let (mut chain, mut next) = (
            VecDeque::new(),
            Some(Id::parse(id).ok_or_else(|| missing(id))?),
        );
        while let Some(id) = next {
            let stored = get(id).ok_or_else(|| missing(&id.to_string()))?;
            self.count(&stored.input, PARAM)?;
            self.count(&stored.output, PARAM)?;
            next = stored.previous;
            chain.push_front(stored);
        }
        Ok(chain)
    }

    /// The output item with this id.
    pub fn item(&mut self, id: &str, param: &str) -> Result<Value, ApiError> {
        let missing = || missing(StatusCode::NOT_FOUND, "item_not_found", id).at(param);
        let (response, index) = Id::parse_item(id).ok_or_else(missing)?;
        let stored = get(response).ok_or_else(missing)?;
        let item = stored.output.get(index).ok_or_else(missing)?;
        self.count(std::slice::from_ref(item), param)?;
        Ok(to_value(item))
    }

    fn count(&mut self, items: &[Box<str>], param: &str) -> Result<(), ApiError> {
        self.size += size(items);
        let fix = "start a new conversation, or send its last turns in `input`";
        if self.size <= MAX_RECALLED {
            for size in items.iter().map(|item| JsonSize::of(item.as_bytes())) {
                self.json.text += size.text;
                self.json.structure += size.structure;
            }
            return (self.json.check())
                .map_err(|error| ApiError::from(error).at(param).with_fix(fix));
        }
        let cause = format!(
            "the stored history is larger than {} MiB",
            MAX_RECALLED >> 20
        );
        Err(ApiError::invalid(param, cause, fix))
    }
}

/// A model's arguments may be nested too deeply to be read again. Such an item stays as its text.
pub fn to_value(item: &str) -> Value {
    serde_json::from_str(item).unwrap_or_else(|_| item.into())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn stored(size: usize) -> StoredResponse {
        StoredResponse {
            previous: None,
            input: Items::default(),
            output: Items::default(),
            response: " ".repeat(size).into(),
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn it_holds_the_latest_used_responses_that_fit(steps in prop::collection::vec((0..3, 0..8u128, 0..5000usize), 0..60)) {
            const CAPACITY: usize = 4000;
            let (mut store, mut expected) = (Store::new(CAPACITY), Vec::<(Id, usize)>::new());
            for (action, id, size) in steps {
                let id = Id(id);
                let old = expected.iter().position(|it| it.0 == id).map(|place| expected.remove(place));
                match action {
                    0 => {
                        store.keep(id, stored(size));
                        expected.extend(Some((id, size + ENTRY_OVERHEAD)).filter(|it| it.1 <= CAPACITY));
                    }
                    1 => {
                        prop_assert_eq!(store.get(id).map(|it| (id, it.size())), old);
                        expected.extend(old);
                    }
                    _ => prop_assert_eq!(store.remove(id), old.is_some()),
                }
                while expected.iter().map(|it| it.1).sum::<usize>() > CAPACITY {
                    expected.remove(0);
                }
                prop_assert!(store.by_use.values().eq(expected.iter().map(|it| &it.0)));
                prop_assert_eq!(store.size, expected.iter().map(|it| it.1).sum::<usize>());
            }
        }

        #[test]
        fn an_id_is_read_back_and_any_other_text_is_harmless(id: u128, index in 0..1usize << 20, other in "(msg_|resp_)?\\PC{0,40}") {
            prop_assert_eq!(Id::parse(&Id(id).to_string()), Some(Id(id)));
            prop_assert_eq!(Id::parse_item(&Id(id).item("fc", index)), Some((Id(id), index)));
            prop_assert!(Recall::default().item(&other, "input").is_err());
            prop_assert!(Recall::default().chain(&other).is_err());
        }
    }
}

//! Whatever else a batcher does meanwhile, a request gets the answer that it gets alone.
//!
//! Seeded sessions drive a batcher one step at a time. The picture encoder runs only when a session
//! lets it, so no outcome depends on a clock. `LLAMA_HIP_TEST_SEED` changes the sessions.

use std::sync::mpsc;

use tests::{Gguf, Head, Rng, Seeing, Synthetic, drawn};

use super::job::is_last;
use super::{Batcher, CacheRetention, Job, PromptImages, TokenConstraint};
use crate::model::LocalModel;
use crate::{
    Cancel, Device, GenerateOptions, KvCache, ModelOptions, Picture, Token, TokenLogprobs, Usage,
};

/// In single precision, another split into batches moves a log-probability by less than this.
const TOLERANCE: f32 = 1e-4;
/// The first size of a context that grows.
const FIRST_SIZE: usize = 4096;

#[derive(Clone, Copy, Debug)]
enum Item {
    Token(Token),
    /// The seed of its pixels.
    Picture(u64),
}

struct Request {
    prompt: Vec<Item>,
    cancel: Cancel,
    /// Its answer is not dictated, and so must be the likeliest.
    is_greedy: bool,
    answer: Vec<TokenLogprobs>,
    usage: Usage,
}

fn job(model: &LocalModel, prompt: &[Item], options: GenerateOptions) -> Job {
    let (mut tokens, mut pictures) = (Vec::new(), Vec::new());
    for &item in prompt {
        match item {
            Item::Token(token) => tokens.push(token),
            Item::Picture(seed) => {
                let [red, green, blue, ..] = seed.to_le_bytes();
                let pixels = drawn(32, 24, |x, y| [red ^ x as u8, green ^ y as u8, blue]);
                let picture = Picture::from_bytes(pixels).unwrap();
                let layout = model.encoder().unwrap().lay_out(&picture).unwrap();
                let start = tokens.len();
                tokens.extend(layout.tokens());
                pictures.push((start, layout));
            }
        }
    }
    let options = options.temperature(0.0).ignore_end(true).logprobs(5);
    let mut job = Job::new(
        model,
        tokens,
        &options,
        TokenConstraint::Free,
        model.context_size(),
    )
    .unwrap();
    job.show(PromptImages::new(model, pictures));
    job
}

struct Session<'a> {
    /// First, since a model that is dropped waits for its encoder.
    hold: Option<mpsc::Sender<()>>,
    model: &'a LocalModel,
    rng: &'a mut Rng,
    batcher: Batcher,
    slots: Vec<Option<Request>>,
    /// What later prompts repeat, go on from, or branch from.
    conversations: Vec<Vec<Item>>,
    ended: Vec<Request>,
    has_waited: bool,
}

impl<'a> Session<'a> {
    /// The slots share a `pool` of that size, or else have cells of their own.
    fn new(
        model: &'a LocalModel,
        rng: &'a mut Rng,
        (slots, pool): (usize, Option<usize>),
        prompt_cache: Option<u64>,
    ) -> Self {
        let mut params = model.plan().context;
        params.is_pooled = pool.is_some();
        let params = params.sized(
            slots,
            pool.unwrap_or(if slots == 1 { 2 * FIRST_SIZE } else { 1024 }),
        );
        Self {
            hold: Some(model.encoder().unwrap().hold()),
            batcher: Batcher::new(model, params, CacheRetention::Prompts(prompt_cache)).unwrap(),
            slots: (0..slots).map(|_| None).collect(),
            conversations: Vec::new(),
            ended: Vec::new(),
            has_waited: false,
            model,
            rng,
        }
    }

    /// Its conversations start with `lengths` tokens.
    fn run(mut self, lengths: &[usize], actions: usize) -> (Vec<Request>, bool) {
        self.conversations = lengths.iter().map(|&count| text(self.rng, count)).collect();
        for _ in 0..actions {
            let slot = self.rng.below(self.slots.len());
            match self.rng.below(16) {
                0..6 => self.admit(slot),
                6..11 => self.step(),
                11 => self.encode_pictures(),
                12 => (self.slots[slot].iter()).for_each(|request| request.cancel.cancel()),
                13 => {
                    self.batcher.abandon(slot);
                    self.end(slot);
                }
                _ => {
                    self.finish();
                    (0..self.rng.below(3)).for_each(|_| _ = self.batcher.tidy());
                }
            }
        }
        self.finish();
        (self.ended, self.has_waited)
    }

    fn admit(&mut self, slot: usize) {
        if self.slots[slot].is_some() {
            return;
        }
        let mut prompt = self.prompt();
        // With room for its pictures and its answer.
        prompt.truncate(self.batcher.limit() * 3 / 4);
        // An answer that quotes its prompt for a while has some drafts accepted, and some rejected.
        let quote = prompt[self.rng.below(prompt.len())..].iter();
        let quote = quote.take(self.rng.below(2) * self.rng.below(16));
        let quote: Vec<_> = quote
            .map_while(|item| match *item {
                Item::Token(token) => Some(token),
                Item::Picture(_) => None,
            })
            .collect();
        let options = GenerateOptions::new().max_tokens(quote.len() + 1 + self.rng.below(6));
        // Any idle slot must give the right answer, and not only the one that an engine would choose.
        let slot = *self.rng.pick(&[Some(slot), None]);
        self.start(slot, prompt, options.replay(quote));
    }

    fn start(&mut self, slot: Option<usize>, prompt: Vec<Item>, options: GenerateOptions) {
        let (is_greedy, cancel) = (options.replay.is_empty(), Cancel::new());
        let job = job(self.model, &prompt, options.cancel(&cancel));
        let slot = slot.or(self.batcher.best_slot(&job));
        // Earlier ones wait for room.
        let Some(slot) = slot else {
            self.has_waited = true;
            return;
        };
        self.batcher.start(slot, job).unwrap();
        self.slots[slot] = Some(Request {
            prompt,
            cancel,
            is_greedy,
            answer: Vec::new(),
            usage: Usage::default(),
        });
    }

    fn prompt(&mut self) -> Vec<Item> {
        let rng = &mut *self.rng;
        // The latest are still in their slots.
        let latest = self.conversations.len().saturating_sub(self.slots.len());
        let oldest = *rng.pick(&[0, latest]);
        let mut prompt = rng.pick(&self.conversations[oldest..]).clone();
        let picture = (prompt.iter()).rposition(|item| matches!(item, Item::Picture(_)));
        match (rng.below(8), picture) {
            (0 | 1, _) => return prompt,
            (2, _) => prompt.truncate(rng.below(prompt.len())),
            // With another picture in that place, there is nothing to evaluate until it is encoded.
            (3..6, Some(place)) => prompt[place] = Item::Picture(rng.bits()),
            (3..7, None) => prompt.push(Item::Picture(rng.bits())),
            _ => {}
        }
        let added = 1 + rng.below(48);
        [prompt, text(rng, added)].concat()
    }

    fn step(&mut self) {
        for (slot, update) in self.batcher.step() {
            let is_last = is_last(&update);
            let (step, request) = (update.unwrap(), self.slots[slot].as_mut().unwrap());
            request.answer.extend(step.logprobs);
            request.usage = step.usage;
            if is_last {
                self.end(slot);
            }
        }
    }

    fn encode_pictures(&mut self) {
        self.hold = None;
        self.hold = Some(self.model.encoder().unwrap().hold());
    }

    fn finish(&mut self) {
        while !self.batcher.is_idle() {
            self.encode_pictures();
            self.step();
        }
    }

    fn end(&mut self, slot: usize) {
        if let Some(request) = self.slots[slot].take() {
            let answer = request.answer.iter().map(|step| Item::Token(step.token));
            (self.conversations).push(request.prompt.iter().copied().chain(answer).collect());
            self.ended.push(request);
        }
    }
}

fn text(rng: &mut Rng, count: usize) -> Vec<Item> {
    let letter = |_| Item::Token(97 + rng.below(26) as Token);
    (0..count).map(letter).collect()
}

/// Follows the request's answer with no drafts, in a context that has seen nothing else.
fn assert_as_alone(model: &LocalModel, request: &Request, name: &str) {
    let tokens = Vec::from_iter(request.answer.iter().map(|step| step.token));
    let options = GenerateOptions::new().speculate(false);
    let options = options.max_tokens(tokens.len()).replay(tokens);
    let mut batcher = Batcher::new(model, model.plan().context, CacheRetention::Nothing).unwrap();
    (batcher.start(0, job(model, &request.prompt, options))).unwrap();
    let mut alone = Vec::new();
    while !batcher.is_idle() {
        let updates = batcher.step().into_iter();
        alone.extend(updates.filter_map(|(_, update)| update.unwrap().logprobs));
    }
    assert_eq!(alone.len(), request.answer.len());
    for (found, expected) in request.answer.iter().zip(&alone) {
        let best = (found.top.iter().zip(&expected.top)).map(|(a, b)| a.1 - b.1);
        let worst = (best.chain([found.logprob - expected.logprob])).fold(0.0, |worst: f32, it| {
            std::cmp::max_by(worst, it.abs(), f32::total_cmp)
        });
        assert!(
            worst < TOLERANCE,
            "{name}: {found:?}, and alone {expected:?}"
        );
        if request.is_greedy
            && !model
                .tokenizer()
                .end_tokens()
                .any(|end| end == expected.top[0].0)
        {
            assert!(expected.top[0].1 - expected.logprob < TOLERANCE, "{name}");
        }
    }
}

fn load(seeing: &Seeing) -> LocalModel {
    load_with(seeing, None)
}

fn load_with(seeing: &Seeing, head: Option<&Gguf>) -> LocalModel {
    let folder = tempfile::tempdir().unwrap();
    (head.iter()).for_each(|head| head.write(&folder.path().join("mtp-model.gguf")).unwrap());
    let [model, projector] = ["model.gguf", "projector"].map(|name| folder.path().join(name));
    seeing.model.write(&model).unwrap();
    seeing.projector.write(&projector).unwrap();
    let options = ModelOptions::new().device(Device::Cpu).threads(1);
    let options = options.kv_cache(KvCache::F32).flash_attention(false);
    let model = options.mmap(false).projector(projector).load(model);
    model.unwrap().local().unwrap()
}

fn check(seeing: Seeing, architecture: &str) -> Vec<Usage> {
    check_with(seeing, None, architecture)
}

fn check_with(mut seeing: Seeing, head: Option<&Gguf>, architecture: &str) -> Vec<Usage> {
    let length = 2 * FIRST_SIZE as u32;
    (seeing.model).set(&format!("{architecture}.context_length"), length);
    let seed = std::env::var("LLAMA_HIP_TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
    // The second has an encoder of its own.
    let (model, unshared) = (load_with(&seeing, head), load(&seeing));
    let mut rng = Rng::named(seed, architecture);
    let (mut usages, mut waits) = (Vec::new(), 0);
    let mut run = |name: String, slots, lengths: &[usize], actions| {
        // None, room for about two conversations, and room for all.
        let prompt_cache = *rng.pick(&[Some(0), Some(300 << 10), None, None]);
        let (mut requests, has_waited) =
            Session::new(&model, &mut rng, slots, prompt_cache).run(lengths, actions);
        waits += usize::from(has_waited);
        requests.retain(|request| !request.answer.is_empty());
        for request in &requests {
            assert_as_alone(&unshared, request, &format!("seed {seed}, {name}"));
            usages.push(request.usage);
        }
        let lengths = requests.iter().map(|request| request.usage.prompt_tokens);
        lengths.max().unwrap_or(0)
    };
    // A pool of 512 is too small for all of its slots at once.
    let pools = [None, Some(512)].into_iter().cycle();
    for (session, slots) in [2, 2, 3, 4, 1]
        .into_iter()
        .cycle()
        .zip(pools)
        .take(10)
        .enumerate()
    {
        run(format!("session {session}"), slots, &[40, 70, 180], 150);
    }
    run("a full pool".into(), (4, Some(512)), &[126, 250], 150);
    run(
        "a growing pool".into(),
        (3, Some(2 * FIRST_SIZE)),
        &[1400, 1400],
        24,
    );
    let mut growing = (0..8).map(|_| run("growth".into(), (1, None), &[FIRST_SIZE - 16], 12));
    assert!(growing.any(|longest| longest > FIRST_SIZE));
    assert!(waits > 0);

    assert!(usages.iter().any(|usage| usage.cached_tokens > 32));
    assert!(usages.iter().any(|usage| usage.encoded_pictures > 0));
    usages
}

/// The CPU rounds GELU's input to half precision, so with it another split into batches moves the results far more.
fn without_gelu(mut seeing: Seeing) -> Seeing {
    let tensors = seeing.model.tensors.iter_mut();
    (tensors.filter(|it| it.name.contains("ffn_down"))).for_each(|it| it.set_values(|_, _| 0.0));
    seeing
}

#[track_caller]
fn assert_drafted(usages: &[Usage]) {
    let is_partly_right =
        |usage: &Usage| (1..usage.drafted_tokens).contains(&usage.accepted_tokens);
    assert!(usages.iter().any(is_partly_right));
}

#[test]
fn a_prefix_stays_its_own_when_its_source_is_replaced_during_an_encoding() {
    let (seeing, mut rng) = (Seeing::at_once(Synthetic::llama()), Rng::new(1));
    let (model, unshared) = (load(&seeing), load(&seeing));
    let [secret, shared, question] = [90, 60, 5].map(|count| text(&mut rng, count));
    let about = |picture| [&shared[..], &[Item::Picture(picture)], &question].concat();
    let short = || GenerateOptions::new().max_tokens(3);

    let mut session = Session::new(&model, &mut rng, (2, None), None);
    for prompt in [secret.clone(), about(1)] {
        session.start(Some(0), prompt, short());
        session.finish();
    }
    session.start(Some(1), about(2), short());
    session.step();
    session.start(Some(0), secret, short());
    session.finish();
    for request in &session.ended[2..] {
        assert!(request.usage.cached_tokens >= 60);
        assert_as_alone(&unshared, request, "after the exchange");
    }
}

#[test]
fn with_full_attention() {
    assert_drafted(&check(Seeing::at_once(Synthetic::llama()), "llama"));
}

#[test]
fn with_pictures_on_a_grid() {
    assert_drafted(&check(Seeing::on_a_grid(), "qwen2vl"));
}

#[test]
fn with_a_sliding_window() {
    let seeing = without_gelu(Seeing::at_once(Synthetic::sliding_window()));
    assert_drafted(&check(seeing, "gemma3"));
}

#[test]
fn with_a_recurrent_state() {
    check(Seeing::at_once(Synthetic::recurrent()), "mamba");
}

#[test]
fn with_hybrid_memory() {
    check(Seeing::at_once(Synthetic::hybrid()), "jamba");
}

#[test]
fn with_rollback_and_a_draft_head() {
    let head = Head::Known {
        accuracy: 0.9,
        context: 0.2,
    };
    let usages = check(
        Seeing::hybrid(Synthetic::delta_hybrid().head(head)),
        "qwen35",
    );
    assert_drafted(&usages);
    let after = |is_it: fn(&Usage) -> bool| {
        usages
            .iter()
            .any(|it| is_it(it) && it.drafts.head.accepted > 0)
    };
    assert!(after(|it| it.cached_tokens > 32) && after(|it| it.encoded_pictures > 0));
}

#[test]
fn with_rollback_alone() {
    assert_drafted(&check(Seeing::hybrid(Synthetic::delta_hybrid()), "qwen35"));
}

#[test]
fn with_a_draft_head_that_shares_the_cache() {
    // With fewer layers, the head would cost more than it gains.
    let model = Synthetic::gemma4()
        .layers(12)
        .width(64)
        .weights(tests::WeightType::F32);
    let head = model.clone().layers(2).with_head_apart().1;
    let usages = check_with(without_gelu(Seeing::at_once(model)), Some(&head), "gemma4");
    assert!(usages.iter().any(|usage| usage.drafts.head.drafted > 0));
}

#[test]
fn with_short_and_long_rope_factors() {
    let seeing = Seeing::at_once(Synthetic::llama().long_rope(150));
    assert_drafted(&check(seeing, "llama"));
}

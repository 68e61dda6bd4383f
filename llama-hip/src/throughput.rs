//! How fast a loaded model really is.

use serde::Serialize;

use crate::{Error, GenerateOptions, Model, Result, Token};

/// Tokens a second, as [`Model::throughput`] timed them.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Throughput {
    /// For the prefill of a prompt.
    pub prompt: f64,
    /// For generation after a short prompt, without speculation.
    pub generation: f64,
}

impl Model {
    /// Times a prompt of `prompt_tokens` and a reply of `generated_tokens`. Each figure is the median
    /// of `repetitions`, which follow one more that warms the device up.
    ///
    /// ```
    /// # let model = llama_hip::Model::load(tests::Synthetic::llama().file())?;
    /// let speed = model.throughput(128, 16, 3)?;
    /// println!("{:.0} tokens a second", speed.generation);
    /// # Ok::<(), llama_hip::Error>(())
    /// ```
    pub fn throughput(
        &self,
        prompt_tokens: usize,
        generated_tokens: usize,
        repetitions: usize,
    ) -> Result<Throughput> {
        let longest = self.context_size() - 1;
        Error::check_range("the prompt's tokens", prompt_tokens, 1..=longest)?;
        Error::check_range("the generated tokens", generated_tokens, 1..=longest)?;
        Error::check_range("repetitions", repetitions, 1..=1000)?;
        // Varied, so that they reach different experts.
        let vocabulary = self.info().vocabulary_size();
        let prompt = Vec::from_iter(
            (0..prompt_tokens).map(|place| ((place + 1) * 7919 % vocabulary) as Token),
        );
        let mut session = self.session()?;
        let mut time = |prompt: &[Token], tokens, seed| -> Result<_> {
            let options = GenerateOptions::new().max_tokens(tokens).seed(seed);
            session.clear();
            let reply = session.complete(prompt, &options.ignore_end(true).speculate(false));
            Ok(reply?.finish()?.usage)
        };
        let (mut prompts, mut generations) = (Vec::new(), Vec::new());
        for round in 0..=repetitions as u64 {
            prompts.push(prompt_tokens as f64 / time(&prompt, 1, round)?.prompt_time.as_secs_f64());
            let usage = time(&prompt[..1], generated_tokens, round)?;
            generations.push(
                usage.generated_tokens as f64
                    / (usage.prompt_time + usage.generation_time).as_secs_f64(),
            );
        }
        let [prompt, generation] = [prompts, generations].map(|mut rates| {
            rates[1..].sort_by(f64::total_cmp);
            rates[rates.len() / 2]
        });
        Ok(Throughput { prompt, generation })
    }
}

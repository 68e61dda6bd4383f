//! Models for tests. Those with seeded random weights say nothing sensible, and say it the same way
//! each time. A [scripted](Synthetic::saying) one says what it is given.

mod description;
mod gguf;
mod head;
mod layout;
mod projector;
mod rng;
mod script;
mod shapes;
mod templates;
#[doc(hidden)]
pub mod vocabulary;
mod weights;

use std::io;
use std::path::Path;

use tempfile::TempPath;

pub use description::{Head, Synthetic};
pub use gguf::{Gguf, Value};
pub use projector::Seeing;
pub use rng::Rng;
pub use templates::TOOL_TEMPLATE;
pub use weights::{Tensor, WeightType};

use description::{Architecture, Tokenizer};
use layout::Layout;
use script::{Program, Script};
use vocabulary::Vocabulary;

/// The chat template that generated models have by default.
pub const CHATML: &str = "{% for message in messages %}\
    {{ '<|im_start|>' + message.role + '\\n' + message.content + '<|im_end|>\\n' }}\
    {% endfor %}{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}";

impl Synthetic {
    /// An F16 Llama of 2 layers, width 128 and 2,048 tokens of context, with byte-level BPE.
    pub fn llama() -> Self {
        Self {
            architecture: Architecture::Llama,
            tokenizer: Tokenizer::ByteLevel(0),
            is_adapter: false,
            layers: 2,
            width: 128,
            feed_forward: 256,
            head_width: 64,
            heads: None,
            kv_heads: 1,
            experts: (0, 0),
            context_length: 2048,
            rope_factors: &[],
            weights: WeightType::F16,
            seed: 1,
            head: None,
            script: None,
            edits: Vec::new(),
        }
    }

    /// A Llama that replies `text` to any prompt, at any temperature, and then ends its turn.
    ///
    /// It writes about three bytes to a token, and each marker of its vocabulary as that token.
    /// Where a grammar refuses a token, the model takes another and then tries the same one again.
    ///
    /// ```
    /// let call = "<tool_call>\n{\"name\": \"weather\", \"arguments\": {}}\n</tool_call>";
    /// let model = llama_hip_synthetic::Synthetic::saying(call).after("Drizzle", "Take an umbrella.");
    /// assert!(model.chat_template(llama_hip_synthetic::TOOL_TEMPLATE).file().is_file());
    /// ```
    pub fn saying(text: impl AsRef<[u8]>) -> Self {
        let script = Script {
            replies: vec![(None, text.as_ref().into())],
            ..Script::default()
        };
        Self {
            script: Some(script),
            ..Self::llama().layers(1).width(script::WIDTH)
        }
    }

    /// Makes a scripted model reply `text` instead, if `cue` is anywhere in the prompt. Of several
    /// cues in a prompt, the one that was added last counts.
    ///
    /// A cue in a message must be letters and digits. One that the template writes may be a marker.
    pub fn after(mut self, cue: &str, text: impl AsRef<[u8]>) -> Self {
        let script = self.script.as_mut().expect("a scripted model");
        (script.replies).push((Some(cue.to_owned()), text.as_ref().into()));
        self
    }

    /// Makes the reply that was added last repeat its last token until the context is full.
    pub fn endlessly(mut self) -> Self {
        let script = self.script.as_mut().expect("a scripted model");
        script.endless.push(script.replies.len() - 1);
        self
    }

    /// Gives a scripted model more control tokens, such as the markers of its template.
    pub fn control_tokens(mut self, spellings: impl IntoIterator<Item: Into<String>>) -> Self {
        let script = self.script.as_mut().expect("a scripted model");
        (script.control_tokens).extend(spellings.into_iter().map(Into::into));
        self
    }

    /// The Llama with a SentencePiece vocabulary that adds `<s>`.
    pub fn sentencepiece_llama() -> Self {
        Self {
            tokenizer: Tokenizer::SentencePiece,
            ..Self::llama()
        }
    }

    /// A Gemma 3 whose first layer sees only the last 16 tokens.
    pub fn sliding_window() -> Self {
        Self {
            architecture: Architecture::Gemma3,
            ..Self::llama()
        }
    }

    /// A Mamba, whose state cannot be rolled back.
    pub fn recurrent() -> Self {
        Self {
            architecture: Architecture::Mamba,
            ..Self::llama()
        }
    }

    /// A Jamba, whose layers are in turn recurrent and attentive.
    pub fn hybrid() -> Self {
        Self {
            architecture: Architecture::Jamba,
            ..Self::llama()
        }
    }

    /// A Qwen3.5 of three gated delta nets and one layer of attention, whose state can be rolled back.
    pub fn delta_hybrid() -> Self {
        Self {
            architecture: Architecture::Qwen35,
            layers: 4,
            ..Self::llama()
        }
    }

    /// A Gemma 4 whose first layer sees only the last 16 tokens.
    pub fn gemma4() -> Self {
        Self {
            architecture: Architecture::Gemma4,
            ..Self::llama()
        }
    }

    /// Gives a Qwen3.5 a multi-token head.
    pub fn head(self, head: Head) -> Self {
        Self {
            head: Some(head),
            ..self
        }
    }

    /// A BERT with mean pooling and a window of 128 tokens.
    pub fn encoder() -> Self {
        let (architecture, tokenizer) = (Architecture::Bert, Tokenizer::WordPiece);
        Self {
            architecture,
            tokenizer,
            kv_heads: 2,
            context_length: 128,
            ..Self::llama()
        }
    }

    /// A LoRA adapter that changes the output of [`Synthetic::llama`].
    pub fn lora() -> Self {
        Self {
            is_adapter: true,
            ..Self::llama()
        }
    }

    /// An F16 Llama of 4 layers, width 512 and 4,096 tokens, for comparing back ends' logits.
    pub fn medium() -> Self {
        Self {
            tokenizer: Tokenizer::ByteLevel(4096),
            layers: 4,
            kv_heads: 4,
            ..Self::llama()
        }
        .width(512)
    }

    /// The number of layers.
    pub fn layers(self, layers: usize) -> Self {
        Self { layers, ..self }
    }

    /// The width, a multiple of 64. The feed-forward network gets twice that.
    pub fn width(self, width: usize) -> Self {
        Self {
            width,
            feed_forward: 2 * width,
            ..self
        }
    }

    /// Drops the padding from a byte-level vocabulary.
    pub fn small_vocabulary(self) -> Self {
        self.vocabulary_size(0)
    }

    /// Pads a byte-level vocabulary with random pieces to this size.
    pub fn vocabulary_size(self, size: usize) -> Self {
        Self {
            tokenizer: Tokenizer::ByteLevel(size),
            ..self
        }
    }

    /// The context length that the model claims.
    pub fn context_length(self, context_length: u32) -> Self {
        Self {
            context_length,
            ..self
        }
    }

    /// Gives a Llama one factor for each of the rope's frequencies, as Llama 3 has.
    pub fn rope_factors(self) -> Self {
        Self {
            rope_factors: &[("rope_freqs", 4.0)],
            ..self
        }
    }

    /// Gives a Llama one set of factors for contexts of up to `original` tokens, and another for longer ones.
    pub fn long_rope(self, original: u32) -> Self {
        Self {
            rope_factors: &[("rope_factors_short", 1.0), ("rope_factors_long", 8.0)],
            ..self
        }
        .set("llama.rope.scaling.type", "longrope")
        .set("llama.rope.scaling.original_context_length", original)
    }

    /// How matrices are stored. [`WeightType::Q4K`] gives the mix that is called Q4_K_M.
    pub fn weights(self, weights: WeightType) -> Self {
        Self { weights, ..self }
    }

    /// The seed of the weights.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Replaces [`CHATML`].
    pub fn chat_template(self, template: &str) -> Self {
        self.set("tokenizer.chat_template", template)
    }

    /// Adds or replaces a metadata value. The Rust type is the stored type: most counts are `u32`.
    pub fn set(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.edits.push((key.to_owned(), Some(value.into())));
        self
    }

    /// Leaves a metadata key out.
    pub fn remove(mut self, key: &str) -> Self {
        self.edits.push((key.to_owned(), None));
        self
    }

    /// The tokens as the file spells them, in the order of their ids.
    pub fn tokens(&self) -> Vec<String> {
        self.vocabulary().tokens
    }

    /// The file's contents, for edits that the builder does not offer.
    pub fn gguf(&self) -> Gguf {
        let mut gguf = Gguf {
            seed: self.seed,
            ..Gguf::default()
        };
        gguf.set("general.architecture", self.architecture.name());
        gguf.set(
            "general.name",
            format!("synthetic {}", self.architecture.name()),
        );
        if self.is_adapter {
            Layout {
                model: self,
                gguf: &mut gguf,
            }
            .adapter();
        } else {
            let vocabulary = self.vocabulary();
            vocabulary.describe(&mut gguf);
            gguf.set("general.file_type", self.weights.file_type());
            if self.architecture != Architecture::Bert {
                gguf.set("tokenizer.chat_template", CHATML);
            }
            let program = self.script.as_ref().map(Script::compile);
            let feed_forward = program.as_ref().map_or(self.feed_forward, Program::units);
            Layout {
                model: &Self {
                    feed_forward,
                    ..self.clone()
                },
                gguf: &mut gguf,
            }
            .model(vocabulary.tokens.len(), vocabulary.special);
            self.head
                .iter()
                .for_each(|head| head.set_weights(&mut gguf, self));
            if let Some(program) = program {
                program.set_weights(&mut gguf);
            }
        }
        for (key, value) in self.edits.iter().cloned() {
            match value {
                Some(value) => gguf.metadata.insert(key, value),
                None => gguf.metadata.remove(&key),
            };
        }
        gguf
    }

    /// Writes the file.
    pub fn write(&self, path: impl AsRef<Path>) -> io::Result<()> {
        self.gguf().write(path.as_ref())
    }

    /// Writes a temporary file, which is deleted when the result is dropped.
    pub fn file(&self) -> TempPath {
        temporary(|path| self.write(path))
    }

    /// The same with weights of zero, which take no room on the disk.
    pub fn sparse_file(&self) -> TempPath {
        temporary(|path| self.gguf().write_sparse(path))
    }

    fn vocabulary(&self) -> Vocabulary {
        if let Some(script) = &self.script {
            return script.compile().vocabulary;
        }
        match self.tokenizer {
            Tokenizer::ByteLevel(size) => Vocabulary::byte_level(size, &[]),
            Tokenizer::SentencePiece => Vocabulary::sentencepiece(),
            Tokenizer::WordPiece => Vocabulary::wordpiece(),
        }
    }
}

fn temporary(write: impl FnOnce(&Path) -> io::Result<()>) -> TempPath {
    let file = tempfile::NamedTempFile::with_suffix(".gguf").expect("a temporary file");
    write(file.path()).expect("writing a temporary file");
    file.into_temp_path()
}

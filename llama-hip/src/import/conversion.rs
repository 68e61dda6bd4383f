//! From a folder's files to the contents of a GGUF.

use std::path::Path;

use super::config::{Addition, Config};
use super::folder::Folder;
use super::format::{Float, Format};
use super::metadata::Metadata;
use super::pooling::Pooling;
use super::shards::Shards;
use super::tensors::{Tensor, Tensors};
use super::vision::Vision;
use super::{layout, prompts, tokenizer, writer};
use crate::store::Reporter;
use crate::{FetchStage, SourceError};

/// All that the files other than the weights and the tokenizer say.
pub(super) struct Description<'a> {
    folder: Folder<'a>,
    config: Config,
    pooling: Option<Pooling>,
    /// With its metadata.
    vision: Option<(Vision, Metadata)>,
    format: Format,
    pub metadata: Metadata,
}

impl<'a> Description<'a> {
    pub fn read(folder: Folder<'a>, title: &str, format: Format) -> Result<Self, SourceError> {
        let config = Config::read(&folder.path("config.json"))?;
        let pooling = Pooling::read(folder, &config)?;
        let mut metadata = Metadata::new(config.architecture.name());
        metadata.set("general.name", title);
        metadata.set("general.file_type", format.float.file_type());
        let window = pooling.as_ref().map(|pooling| pooling.window);
        config.describe(window.unwrap_or(config.positions), &mut metadata);
        if let Some(pooling) = &pooling {
            metadata.set_own("pooling_type", pooling.mode as u32);
        }
        let sees = config.addition == Addition::PictureEncoder;
        let vision = sees.then(|| Vision::read(folder)).transpose()?;
        Ok(Self {
            vision: vision.map(|vision| {
                let metadata = vision.describe(title, config.width);
                (vision, metadata)
            }),
            folder,
            config,
            pooling,
            format,
            metadata,
        })
    }

    /// Refuses what [`plan`](Self::plan) would refuse for its tokenizer.
    #[cfg(feature = "hub")]
    pub fn check_tokenizer(mut self) -> Result<(), SourceError> {
        /// Memory grows with the size, so a larger one waits for the tensors to prove it.
        const MAX_UNPROVEN_TOKENS: u32 = 1 << 20;
        if self.config.vocabulary_size > MAX_UNPROVEN_TOKENS {
            return Ok(());
        }
        self.add_tokenizer()
    }

    /// The model, and any projector.
    pub fn plan(mut self) -> Result<(Conversion, Option<Conversion>), SourceError> {
        // The tensors come first: they prove the sizes that the configuration claims.
        let mut shards = Shards::open(self.folder)?;
        let mut projector = None;
        if let Some((vision, metadata)) = self.vision.take() {
            let mut tensors = Tensors::new(&mut shards, Float::F16);
            vision.lay_out(self.config.width, &mut tensors)?;
            let tensors = tensors.taken;
            projector = Some(Conversion { metadata, tensors });
        }
        let tensors = Tensors::new(&mut shards, self.format.float);
        let tensors = layout::plan(&self.config, self.pooling.as_ref(), tensors)?;
        self.add_tokenizer()?;
        let mut metadata = self.metadata;
        for (key, prompt) in prompts::read(self.folder) {
            metadata.set(key, prompt.as_str());
        }
        Ok((Conversion { metadata, tensors }, projector))
    }

    fn add_tokenizer(&mut self) -> Result<(), SourceError> {
        tokenizer::describe(
            self.folder,
            &self.config,
            self.pooling.as_ref(),
            &mut self.metadata,
        )
    }
}

pub(super) struct Conversion {
    metadata: Metadata,
    tensors: Vec<Tensor>,
}

impl Conversion {
    pub fn write(
        &self,
        path: &Path,
        title: &str,
        reporter: &mut Reporter<'_>,
    ) -> Result<(), SourceError> {
        writer::write(path, &self.metadata, &self.tensors, &mut |done, total| {
            reporter.report(FetchStage::Import, title, done, total)
        })
    }
}

//! From a folder's files to the contents of a GGUF.

use std::path::Path;

use super::config::{Addition, Config};
use super::folder::Folder;
use super::format::{Float, Format};
use super::generation::Generation;
use super::metadata::Metadata;
use super::pooling::Pooling;
use super::shards::Shards;
use super::tensors::{Tensor, Tensors};
use super::vision::Vision;
use super::{layout, sentence, tokenizer, writer};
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
    title: &'a str,
    pub metadata: Metadata,
}

impl<'a> Description<'a> {
    pub fn read(folder: Folder<'a>, title: &'a str, format: Format) -> Result<Self, SourceError> {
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
            title,
            metadata,
        })
    }

    /// Refuses what [`plan`](Self::plan) would refuse for any file but the weights.
    #[cfg(feature = "hub")]
    pub fn check(self) -> Result<(), SourceError> {
        /// Memory grows with the size, so a larger one waits for the tensors to prove it.
        const MAX_UNPROVEN_TOKENS: u32 = 1 << 20;
        if self.config.vocabulary_size > MAX_UNPROVEN_TOKENS {
            return Ok(());
        }
        self.complete().map(drop)
    }

    /// The model, and any projector.
    pub fn plan(self) -> Result<(Conversion, Option<Conversion>), SourceError> {
        // The tensors come first: they prove the sizes that the configuration claims.
        let mut shards = Shards::open(self.folder)?;
        let mut seeing = Tensors::new(&mut shards, Float::F16);
        if let Some((vision, _)) = &self.vision {
            vision.lay_out(self.config.width, &mut seeing)?;
        }
        let seeing = seeing.taken;
        let tensors = Tensors::new(&mut shards, self.format.float);
        let tensors = layout::plan(&self.config, self.pooling.as_ref(), tensors)?;
        let (metadata, projector) = self.complete()?;
        let projector = projector.map(|metadata| Conversion {
            metadata,
            tensors: seeing,
        });
        Ok((Conversion { metadata, tensors }, projector))
    }

    /// All the metadata of the model, and of any projector.
    pub fn complete(self) -> Result<(Metadata, Option<Metadata>), SourceError> {
        let (folder, pooling, mut metadata) = (self.folder, self.pooling.as_ref(), self.metadata);
        self.config.check_behaviour(folder)?;
        (self.vision.iter()).try_for_each(|(vision, _)| vision.check_behaviour())?;
        metadata.set("general.name", harmless(self.title).as_str());
        let generation = Generation::read(folder)?;
        tokenizer::describe(folder, &self.config, pooling, &generation, &mut metadata)?;
        sentence::describe(folder, pooling, &mut metadata)?;
        if pooling.is_none() {
            generation.describe(folder, &mut metadata)?;
        }
        Ok((metadata, self.vision.map(|(_, metadata)| metadata)))
    }
}

/// llama.cpp changes the tokenizer of any model whose name has one of these words.
fn harmless(title: &str) -> String {
    let mut name = title.to_owned();
    for (word, split) in [("phi-3", 3), ("phi3", 3), ("modern-bert", 6)] {
        while let Some(start) = name.to_ascii_lowercase().find(word) {
            name.insert(start + split, ' ');
        }
    }
    name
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

//! A model in GGUF: one file, or the shards that it was split into.

use std::{
    collections::HashMap,
    fs::File,
    io::Cursor,
    path::{Path, PathBuf},
    sync::Arc,
};

use candle_core::{
    Device, Error, Result, bail,
    quantized::{
        QTensor,
        gguf_file::{Content, TensorInfo},
    },
};
use memmap2::{Mmap, MmapOptions};

use crate::{
    linear::{self, Linear, Matrix},
    weights::Weights,
};

/// ggml's numbers for the types that candle has no kernel for.
const UNREAD_TYPES: [(u32, &str); 12] = [
    (16, "IQ2_XXS"),
    (17, "IQ2_XS"),
    (18, "IQ3_XXS"),
    (19, "IQ1_S"),
    (20, "IQ4_NL"),
    (21, "IQ3_S"),
    (22, "IQ2_S"),
    (23, "IQ4_XS"),
    (29, "IQ1_M"),
    (34, "TQ1_0"),
    (35, "TQ2_0"),
    (39, "MXFP4"),
];

pub(crate) struct Gguf {
    /// The first has the model's settings.
    shards: Vec<(File, Content)>,
    /// Differs for any other weights, and for these if they are saved again.
    pub stamp: String,
}

/// Why a header could not be read.
pub(crate) enum Unreadable {
    Type(Error),
    Broken(Error),
}

/// The header that `bytes` begin with.
pub(crate) fn header(bytes: &[u8]) -> std::result::Result<Content, Unreadable> {
    Content::read(&mut Cursor::new(bytes)).map_err(|error| {
        // candle gives the type's number only in words.
        let said = error.to_string();
        let number = said
            .lines()
            .next()
            .and_then(|line| line.strip_prefix("unknown dtype for tensor ")?.parse::<u32>().ok());
        let Some(number) = number else {
            return Unreadable::Broken(Error::msg(format!("it is not a whole GGUF file: {error}")));
        };
        let named = UNREAD_TYPES.iter().find(|(known, _)| *known == number);
        let name = named.map_or_else(|| format!("number {number}"), |(_, name)| (*name).into());
        Unreadable::Type(Error::msg(format!(
            "the embedded engine cannot run weights of type {name}; choose Q4_K_M, Q6_K or Q8_0"
        )))
    })
}

/// The name of a model without its ending, and the names of all its files. Shards end as `-00001-of-00003.gguf` does.
pub(crate) fn shards(name: &str) -> (&str, Vec<String>) {
    let (stem, extension) = name.rsplit_once('.').unwrap_or((name, ""));
    let number =
        |digits: &str| digits.parse::<u16>().ok().filter(|&number| digits.len() == 5 && number > 0);
    let split = stem.rsplit_once("-of-").and_then(|(start, count)| {
        let (model, own) = start.rsplit_once('-')?;
        number(own).and(number(count)).map(|count| (model, count))
    });
    match split {
        Some((model, count)) => (
            model,
            (1..=count)
                .map(|shard| format!("{model}-{shard:05}-of-{count:05}.{extension}"))
                .collect(),
        ),
        None => (stem, vec![name.into()]),
    }
}

/// Names files by their places, sizes and times.
pub(crate) fn stamp(files: &[PathBuf]) -> std::io::Result<String> {
    let mut stamp = blake3::Hasher::new();
    for file in files {
        let about = file.metadata()?;
        stamp.update(
            format!("{:?} {} {:?}", file.canonicalize().ok(), about.len(), about.modified().ok())
                .as_bytes(),
        );
    }
    Ok(stamp.finalize().to_hex()[..32].into())
}

#[allow(unsafe_code)]
fn map(file: &File, start: u64, length: u64) -> Result<Mmap> {
    if start.saturating_add(length) > file.metadata()?.len() {
        bail!("it is not a whole GGUF file: it ends before its weights do");
    }
    // SAFETY: it is only read, and only while the model loads. A download gets its name once it is whole.
    Ok(unsafe { MmapOptions::new().offset(start).len(length as usize).map(file)? })
}

impl Gguf {
    /// `path` may be any of its shards.
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let paths = match path.file_name().and_then(|name| name.to_str()) {
            Some(name) => shards(name).1.iter().map(|name| path.with_file_name(name)).collect(),
            None => vec![path.to_owned()],
        };
        let open = |shard: &PathBuf| {
            let file = File::open(shard).or_else(|error| bail!("{}: {error}", shard.display()))?;
            let content = header(&map(&file, 0, file.metadata()?.len())?);
            Ok((
                file,
                content.map_err(|(Unreadable::Type(error) | Unreadable::Broken(error))| error)?,
            ))
        };
        let gguf =
            Self { shards: paths.iter().map(open).collect::<Result<_>>()?, stamp: stamp(&paths)? };
        let count = gguf.header().metadata.get("split.count").and_then(|count| count.to_u16().ok());
        if let Some(count) = count.filter(|&count| usize::from(count) > paths.len()) {
            bail!(
                "it is one of {count} shards, whose names must end as -00001-of-{count:05}.gguf does"
            );
        }
        Ok(gguf)
    }

    pub(crate) fn header(&self) -> &Content {
        &self.shards[0].1
    }

    /// Repacks every matrix that our kernel can take.
    pub(crate) fn weights<'a>(&'a self, device: &'a Device) -> Result<GgufWeights<'a>> {
        let (mut names, mut sources) = (Vec::new(), Vec::new());
        for (file, content) in &self.shards {
            let mut tensors = Vec::from_iter(&content.tensor_infos);
            tensors.sort_by_key(|(_, info)| info.offset);
            for (name, TensorInfo { ggml_dtype: kind, shape, offset }) in tensors {
                let Some(packing) = linear::packing(*kind, shape.dims(), device) else { continue };
                let bytes = (packing.columns / kind.block_size())
                    .saturating_mul(packing.rows)
                    .saturating_mul(kind.type_size());
                sources.push((
                    packing,
                    map(file, content.tensor_data_offset.saturating_add(*offset), bytes as u64)?,
                ));
                names.push(name.as_str());
            }
        }
        let repacked = names.into_iter().zip(Matrix::repack(sources)?).collect();
        Ok(GgufWeights { gguf: self, device, repacked })
    }

    pub(crate) fn rows(&self, name: &str) -> Option<usize> {
        self.shard_with(name)?.1.tensor_infos[name].shape.dims().first().copied()
    }

    fn shard_with(&self, name: &str) -> Option<&(File, Content)> {
        self.shards.iter().find(|(_, content)| content.tensor_infos.contains_key(name))
    }
}

pub(crate) struct GgufWeights<'a> {
    gguf: &'a Gguf,
    device: &'a Device,
    repacked: HashMap<&'a str, Matrix>,
}

impl Weights for GgufWeights<'_> {
    fn rows(&self, name: &str) -> Option<usize> {
        self.gguf.rows(name)
    }

    fn tensor(&self, name: &str) -> Result<Arc<QTensor>> {
        let Some((file, content)) = self.gguf.shard_with(name) else {
            bail!("its weights have no {name}")
        };
        content.tensor(&mut &*file, name, self.device).map(Arc::new)
    }

    fn linear(&self, name: &str) -> Result<Linear> {
        match self.repacked.get(name) {
            Some(matrix) => Ok(matrix.clone().into()),
            None => Linear::new(self.tensor(name)?),
        }
    }
}

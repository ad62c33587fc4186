//! A language model and a sentence embedder that run in this process, on candle.
//!
//! [`LocalModel`] fetches a model from the Hugging Face hub, quantises it once, and decodes under
//! the request's JSON Schema. [`MiniLm`] embeds text, [`Nli`] judges entailment, and [`Ner`]
//! finds names. Once they are in the cache folder, nothing touches the network.

mod architecture;
mod attention;
mod bert;
mod convert;
mod draft;
mod embedder;
mod encoder;
mod error;
mod generation;
mod gguf;
mod grammar;
mod hub;
mod linear;
mod maths;
mod model;
mod ner;
mod nli;
#[cfg(feature = "fastembed")]
mod onnx;
mod parallel;
mod prefix_cache;
mod prefix_files;
mod prompter;
mod sampler;
mod scheduler;
mod sequence;
mod simd;
mod source;
mod template;
mod tensors;
mod text_stream;
#[cfg(test)]
mod tiny_model;
mod transformer;
mod vocabulary;
mod weights;

pub use crp_core as protocol;
pub use embedder::MiniLm;
pub use error::LocalError;
pub use hub::{CachedModel, Download, Hub, Progress};
pub use model::LocalModel;
pub use ner::Ner;
pub use nli::Nli;
#[cfg(feature = "fastembed")]
pub use onnx::FastEmbed;
pub use source::ModelSource;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

//! The built-in store: keywords and embeddings together.

use std::{
    collections::{HashMap, HashSet},
    path::PathBuf,
    sync::Arc,
};

use crp_core::{CapabilityDescriptor, CapabilityId, Embedder};

use crate::{
    CapabilityStore, Match, StoreError,
    keywords::KeywordIndex,
    vectors::{Vectors, dot, unit},
    wording,
};

/// The keywords' share of the similarity. The rest is the embeddings'.
const KEYWORD_SHARE: f64 = 0.4;

/// An in-memory catalogue. The default searches by keywords alone.
#[derive(Default)]
pub struct Fabric {
    tools: Vec<CapabilityDescriptor>,
    positions: HashMap<CapabilityId, usize>,
    keywords: KeywordIndex,
    vectors: Option<Vectors>,
    /// One for each tool, if there is an embedder.
    embeddings: Vec<Vec<f32>>,
}

impl Fabric {
    /// A catalogue that also searches by meaning. With an `index` folder, a tool is embedded only
    /// the first time that it is seen.
    pub fn with_embedder(embedder: Arc<dyn Embedder>, index: Option<PathBuf>) -> Self {
        Self { vectors: Some(Vectors { embedder, index }), ..Self::default() }
    }
}

impl CapabilityStore for Fabric {
    fn register(&mut self, descriptors: Vec<CapabilityDescriptor>) -> Result<(), StoreError> {
        let mut ids = HashSet::new();
        for tool in &descriptors {
            tool.validate()?;
            if self.positions.contains_key(&tool.capability_id) || !ids.insert(&tool.capability_id)
            {
                return Err(StoreError::Duplicate(tool.capability_id.clone()));
            }
        }
        let wordings: Vec<_> = descriptors.iter().map(wording::of_tool).collect();
        if let Some(vectors) = &self.vectors {
            let supplied = |tool: &CapabilityDescriptor| {
                tool.embedding_vector
                    .clone()
                    .filter(|_| tool.embedding_model.as_deref() == Some(vectors.embedder.id()))
            };
            let lacking =
                descriptors.iter().zip(&wordings).filter(|(tool, _)| supplied(tool).is_none());
            let mut made = vectors
                .of_tools(&lacking.map(|(_, wording)| wording.text.clone()).collect::<Vec<_>>())?
                .into_iter();
            self.embeddings.extend(
                descriptors
                    .iter()
                    .filter_map(|tool| supplied(tool).map(unit).or_else(|| made.next())),
            );
        }
        for (tool, wording) in descriptors.into_iter().zip(wordings) {
            self.positions.insert(tool.capability_id.clone(), self.tools.len());
            self.keywords.add(wording.terms);
            self.tools.push(tool);
        }
        Ok(())
    }

    fn get(&self, id: &CapabilityId) -> Option<&CapabilityDescriptor> {
        self.positions.get(id).map(|&position| &self.tools[position])
    }

    fn search(&self, text: &str) -> Result<Vec<Match<'_>>, StoreError> {
        let wording = wording::of_request(text);
        let mut similarities = self.keywords.scores(&wording.terms);
        if let Some(vectors) = self.vectors.as_ref().filter(|_| !self.tools.is_empty()) {
            let request = vectors.embed(&[&wording.text])?.concat();
            for (similarity, tool) in similarities.iter_mut().zip(&self.embeddings) {
                let cosine = f64::from(dot(&request, tool).max(0.0));
                *similarity = KEYWORD_SHARE * *similarity + (1.0 - KEYWORD_SHARE) * cosine;
            }
        }
        Ok(self
            .tools
            .iter()
            .zip(similarities)
            .map(|(tool, similarity)| Match { tool, similarity })
            .collect())
    }
}

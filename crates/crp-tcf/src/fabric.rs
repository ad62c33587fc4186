//! The built-in store: keywords and embeddings together.

use std::collections::{HashMap, HashSet};

use crp_core::{CapabilityDescriptor, CapabilityId};

use crate::{
    CapabilityStore, Match, Search, StoreError, clauses,
    keywords::KeywordIndex,
    space::{Space, blend, unit},
    vectors::Vectors,
    wording::{self, Request, TEXT_WEIGHTS},
};

/// The weight of the keyword score relative to the cosine similarity.
const KEYWORDS: f32 = 0.22;
/// The whole request's share in the score of each of its clauses.
const CONTEXT: f32 = 0.3;
/// How far a clause's best tool is raised towards the request's, so that none is crowded out.
const LIFT: f32 = 0.4;
/// How far a tool is raised towards the best of its server, whose tools are often used together.
const FAMILY: f32 = 0.2;
/// A score of 1 becomes a similarity of about 0.7.
const SCALE: f32 = 0.85;

/// With up to this many tools, a search returns them all.
const GIVEN_WHOLE: usize = 256;
/// Up to this many, every tool is scored. Past it, only a shortlist for each clause is.
const SCORED_WHOLE: usize = 2000;
/// For each match wanted, a shortlist has this many tools by keywords, and twice as many by embedding.
const SHORTLIST: usize = 4;
/// How many tools get a keyword score for each slot in the shortlist.
const KEYWORD_POOL: usize = 16;

/// An in-memory catalogue. The default searches by keywords alone.
#[derive(Default)]
pub struct Fabric {
    tools: Vec<CapabilityDescriptor>,
    positions: HashMap<CapabilityId, u32>,
    servers: HashMap<String, Vec<u32>>,
    /// For each tool, the index of its server's first tool, which serves as a group id.
    families: Vec<u32>,
    keywords: KeywordIndex,
    vectors: Option<Vectors>,
    /// A vector for every tool; empty without an embedder.
    space: Space,
}

/// A request or one of its clauses, with its vector if there is an embedder.
type Part = (Request, Option<Vec<f32>>);

impl Fabric {
    /// A catalogue that also searches by meaning. With an `index` folder, a tool is embedded only
    /// the first time that it is seen.
    #[cfg(feature = "embeddings")]
    pub fn with_embedder(
        embedder: std::sync::Arc<dyn crp_core::Embedder>,
        index: Option<std::path::PathBuf>,
    ) -> Self {
        let index = index.map(|folder| crate::index::Index { folder });
        Self { vectors: Some(Vectors { embedder, index }), ..Self::default() }
    }

    /// The whole request, and then its clauses.
    fn parts(&self, text: &str) -> Result<Vec<Part>, StoreError> {
        let worded: Vec<_> =
            [text].into_iter().chain(clauses::of(text)).map(wording::of_request).collect();
        let texts: Vec<_> = worded.iter().map(|part| part.text.as_str()).collect();
        let vectors = self.vectors.as_ref().map(|vectors| vectors.embed(&texts)).transpose()?;
        let mut vectors = vectors.into_iter().flatten();
        Ok(worded.into_iter().map(|part| (part, vectors.next())).collect())
    }

    fn shortlist(&self, (request, vector): &Part, places: usize) -> Vec<u32> {
        let pool = self.keywords.with_rarest(&request.terms, KEYWORD_POOL * places);
        let mut found: Vec<_> =
            best(&pool, &self.keywords.scores(&request.terms, &pool), places).collect();
        found.extend(vector.iter().flat_map(|vector| self.space.near(vector, 2 * places)));
        found
    }

    fn scores(&self, (request, vector): &Part, tools: &[u32]) -> Vec<f32> {
        let meaning =
            |tool| vector.as_ref().map_or(0.0, |vector| self.space.cosine(vector, tool).max(0.0));
        let keywords = self.keywords.scores(&request.terms, tools);
        tools
            .iter()
            .zip(keywords)
            .map(|(&tool, keywords)| meaning(tool) + KEYWORDS * keywords)
            .collect()
    }

    /// Each tool's score for the whole request, or for a clause if that is higher.
    fn similarities(&self, parts: &[Part], tools: &[u32]) -> Vec<f32> {
        let highest = |scores: &[f32]| scores.iter().copied().fold(f32::MIN_POSITIVE, f32::max);
        let whole = self.scores(&parts[0], tools);
        let mut fused = whole.clone();
        for clause in &parts[1..] {
            let mut scores = self.scores(clause, tools);
            scores
                .iter_mut()
                .zip(&whole)
                .for_each(|(score, whole)| *score += CONTEXT * (whole - *score));
            let lift = LIFT * (highest(&whole) - highest(&scores));
            fused
                .iter_mut()
                .zip(scores)
                .for_each(|(fused, score)| *fused = fused.max(score + lift));
        }
        let mut family_best = HashMap::new();
        for (&tool, &score) in tools.iter().zip(&fused) {
            let best = family_best.entry(self.families[tool as usize]).or_insert(score);
            *best = score.max(*best);
        }
        for (&tool, score) in tools.iter().zip(&mut fused) {
            *score += FAMILY * (family_best[&self.families[tool as usize]] - *score);
        }
        // Keyword scores have no absolute scale, so without embeddings normalise by the top score.
        let top = highest(&fused);
        let similarity =
            |score: f32| if self.vectors.is_some() { (SCALE * score).tanh() } else { score / top };
        fused.into_iter().map(similarity).collect()
    }
}

impl CapabilityStore for Fabric {
    fn clear(&mut self) {
        *self = Self { vectors: self.vectors.take(), ..Self::default() };
    }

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
            let texts: Vec<_> =
                lacking.flat_map(|(_, wording)| &wording.texts).map(String::as_str).collect();
            let made = vectors.of_tools(&texts)?;
            let mut made = made.chunks(TEXT_WEIGHTS.len()).map(|parts| blend(parts, &TEXT_WEIGHTS));
            for tool in &descriptors {
                self.space.add(unit(supplied(tool).or_else(|| made.next()).unwrap_or_default()));
            }
        }
        for (tool, wording) in descriptors.into_iter().zip(wordings) {
            let position = self.tools.len() as u32;
            self.positions.insert(tool.capability_id.clone(), position);
            let server = tool.server().or(tool.name().split_once("__").map(|(server, _)| server));
            let family = server.map(|server| self.servers.entry(server.into()).or_default());
            self.families.push(family.map_or(position, |family| {
                family.push(position);
                family[0]
            }));
            self.keywords.add(wording.terms);
            self.tools.push(tool);
        }
        Ok(())
    }

    fn get(&self, id: &CapabilityId) -> Option<&CapabilityDescriptor> {
        self.positions.get(id).map(|&position| &self.tools[position as usize])
    }

    fn search(&self, search: &Search<'_>) -> Result<Vec<Match<'_>>, StoreError> {
        if self.tools.is_empty() {
            return Ok(Vec::new());
        }
        let (parts, count) = (self.parts(search.text)?, self.tools.len());
        let servers =
            search.servers.iter().filter_map(|server| self.servers.get(*server)).flatten();
        let named = search.tools.iter().filter_map(|id| self.positions.get(*id));
        let mut given: HashSet<u32> = named.chain(servers).copied().collect();

        let places = search.best.saturating_mul(SHORTLIST);
        let mut tools: Vec<_> = if count <= SCORED_WHOLE.max(places.saturating_mul(KEYWORD_POOL)) {
            (0..count as u32).collect()
        } else {
            // Pad with the first tools in the catalogue, in case too few match any keyword.
            let shortlists = parts.iter().flat_map(|part| self.shortlist(part, places));
            shortlists.chain(0..search.best as u32).chain(given.iter().copied()).collect()
        };
        tools.sort();
        tools.dedup();

        let similarities = self.similarities(&parts, &tools);
        given.extend(best(
            &tools,
            &similarities,
            if count <= GIVEN_WHOLE { count } else { search.best },
        ));
        let found = tools.into_iter().zip(similarities).filter(|(tool, _)| given.contains(tool));
        Ok(found
            .map(|(tool, similarity)| Match {
                tool: &self.tools[tool as usize],
                similarity: similarity.into(),
            })
            .collect())
    }
}

/// The `count` tools with the highest scores. Of equals, the earlier wins.
fn best(tools: &[u32], scores: &[f32], count: usize) -> impl Iterator<Item = u32> + use<> {
    let mut ranked: Vec<_> = scores.iter().copied().zip(tools.iter().copied()).collect();
    if count < ranked.len() {
        ranked.select_nth_unstable_by(count, |a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
    }
    ranked.into_iter().take(count).map(|(_, tool)| tool)
}

//! BM25 over an inverted index.

use std::collections::{BTreeMap, HashMap};

const K1: f64 = 1.2;
const B: f64 = 0.5;

#[derive(Default)]
pub(crate) struct KeywordIndex {
    /// For each term, the documents that have it and how often.
    postings: HashMap<String, Vec<(usize, f64)>>,
    lengths: Vec<f64>,
    total_length: f64,
}

impl KeywordIndex {
    pub(crate) fn add(&mut self, terms: BTreeMap<String, f64>) {
        let length = terms.values().sum();
        for (term, count) in terms {
            self.postings.entry(term).or_default().push((self.lengths.len(), count));
        }
        self.lengths.push(length);
        self.total_length += length;
    }

    /// A score for each document, with the best at 1; all 0 if none has any of the terms.
    pub(crate) fn scores(&self, weighted_terms: &BTreeMap<String, f64>) -> Vec<f64> {
        let documents = self.lengths.len() as f64;
        let mut scores = vec![0.0; self.lengths.len()];
        for (term, weight) in weighted_terms {
            let postings = self.postings.get(term).map_or(&[][..], Vec::as_slice);
            let having = postings.len() as f64;
            let rarity = ((documents - having + 0.5) / (having + 0.5)).ln_1p();
            for &(document, count) in postings {
                let relative_length = self.lengths[document] * documents / self.total_length;
                scores[document] +=
                    weight * rarity * count / (count + K1 * (1.0 - B + B * relative_length));
            }
        }
        let best = scores.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
        scores.into_iter().map(|score| score / best).collect()
    }
}

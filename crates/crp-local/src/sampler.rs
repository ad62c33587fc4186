//! Draws the next token.

use std::collections::HashMap;

use crp_core::Sampling;

/// A token whose logit is this many temperatures below the best has under one chance in 10¹³, and is not sorted.
const UNLIKELY: f64 = 30.0;

pub(crate) struct Sampler {
    sampling: Sampling,
    dice: fastrand::Rng,
    /// How often each token has been drawn.
    counts: HashMap<u32, u32>,
}

impl Sampler {
    pub(crate) fn new(sampling: &Sampling) -> Self {
        let seeded = |seed: i64| fastrand::Rng::with_seed(seed.cast_unsigned());
        let dice = sampling.seed.map_or_else(fastrand::Rng::new, seeded);
        Self { sampling: sampling.clone(), dice, counts: HashMap::new() }
    }

    /// One of `candidates`, which are tokens with their logits.
    pub(crate) fn draw(&mut self, candidates: impl Iterator<Item = (u32, f32)>) -> Option<u32> {
        let Sampling { frequency_penalty, presence_penalty, temperature, .. } = self.sampling;
        let (each, once) = (frequency_penalty.unwrap_or(0.0), presence_penalty.unwrap_or(0.0));
        let penalty = |token| self.counts.get(&token).map_or(0.0, |&n| once + each * f64::from(n));
        let scored = candidates.map(|(token, logit)| (token, f64::from(logit) - penalty(token)));
        let token = match temperature.filter(|&temperature| temperature > 0.0) {
            None => scored.max_by(|a, b| a.1.total_cmp(&b.1))?.0,
            Some(temperature) => self.roll(scored.collect(), temperature)?,
        };
        if each != 0.0 || once != 0.0 {
            *self.counts.entry(token).or_default() += 1;
        }
        Some(token)
    }

    fn roll(&mut self, mut scored: Vec<(u32, f64)>, temperature: f64) -> Option<u32> {
        let (best, mut total) = (scored.iter().map(|&(_, score)| score).reduce(f64::max)?, 0.0);
        scored.retain(|&(_, score)| !(score - best).lt(&(-UNLIKELY * temperature)));
        scored.sort_unstable_by(|a, b| b.1.total_cmp(&a.1));
        for (_, score) in &mut scored {
            total += ((*score - best) / temperature).exp();
            *score = total;
        }
        let reaching = |mass| scored.partition_point(|&(_, sum)| sum < mass).min(scored.len() - 1);
        let nucleus = scored[reaching(total * self.sampling.top_p.unwrap_or(1.0))].1;
        Some(scored[reaching(nucleus * self.dice.f64())].0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How often each of three tokens, whose chances are 0.6, 0.3 and 0.1, is drawn in a thousand.
    fn shares(settings: serde_json::Value) -> [usize; 3] {
        let sampling = serde_json::from_value(settings).unwrap();
        let (mut sampler, mut drawn) = (Sampler::new(&sampling), [0; 3]);
        for _ in 0..1000 {
            drawn[sampler.draw((0..).zip([0.6f32, 0.3, 0.1].map(f32::ln))).unwrap() as usize] += 1;
        }
        drawn
    }

    #[test]
    fn each_setting_shapes_the_draws() {
        use serde_json::json;
        assert_eq!(shares(json!({})), [1000, 0, 0]);
        let warm = shares(json!({"temperature": 1, "seed": 7}));
        assert!(warm.iter().zip([600, 300, 100]).all(|(n, due)| n.abs_diff(due) < 50), "{warm:?}");
        assert_eq!(shares(json!({"temperature": 1, "seed": 7})), warm);
        assert!(matches!(
            shares(json!({"temperature": 1, "top_p": 0.8, "seed": 7})),
            [_, (1..), 0]
        ));
        assert_eq!(shares(json!({"presence_penalty": 2})), [998, 1, 1]);
        assert!(shares(json!({"frequency_penalty": 2})).iter().all(|&n| n > 330));
    }
}

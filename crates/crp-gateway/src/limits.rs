//! What a gateway refuses. `docs/gateway.md` lists these for users.

use std::{num::NonZeroU32, time::Duration};

/// The most messages in a chat.
pub(crate) const MAX_MESSAGES: usize = 20_000;
/// The most texts to embed in one request, as OpenAI has it.
pub(crate) const MAX_INPUTS: usize = 2048;
/// The most entries in one page of a list.
pub(crate) const MAX_PAGE: u64 = 1000;
/// The most event streams that are open at once.
pub(crate) const MAX_STREAMS: usize = 512;
/// The most that the bodies of all requests in hand may have together.
pub(crate) const MAX_BODIES_KIB: usize = 1 << 20;
/// What part of that one key may have, if there are several.
pub(crate) const KEYS_SHARE_KIB: usize = MAX_BODIES_KIB / 4;
/// A body of no more than this never waits for room.
pub(crate) const SMALL_BODY_BYTES: usize = 64 << 10;
/// The longest `Idempotency-Key`.
pub(crate) const MAX_KEY_BYTES: usize = 255;
/// How long a body may take to arrive.
pub(crate) const BODY_TIMEOUT: Duration = Duration::from_secs(60);

/// The limits that may be set.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// The largest body. The default is 16 MiB.
    pub body_bytes: usize,
    /// The most tools in a request. The default is 10,000.
    pub tools: usize,
    /// The most requests in a second, for each key. The default is 5,000.
    pub rate: NonZeroU32,
    /// The most requests that are worked on at once. The default is 256.
    pub running: NonZeroU32,
    /// The most that wait for a place among those. The default is 1,024.
    pub queued: u32,
    /// How long one of them waits. The default is two minutes.
    pub patience: Duration,
    /// How long work may go on after a shutdown has begun. The default is 10 seconds.
    pub grace: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            body_bytes: 16 << 20,
            tools: 10_000,
            rate: const { NonZeroU32::new(5000).unwrap() },
            running: const { NonZeroU32::new(256).unwrap() },
            queued: 1024,
            patience: Duration::from_secs(120),
            grace: Duration::from_secs(10),
        }
    }
}

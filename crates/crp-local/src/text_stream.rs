//! A growing reply, handed on piece by piece up to its first stop sequence.

pub(crate) struct TextStream {
    stops: Vec<String>,
    given: usize,
}

impl TextStream {
    pub(crate) fn new(stops: &[String]) -> Self {
        Self { stops: stops.iter().filter(|stop| !stop.is_empty()).cloned().collect(), given: 0 }
    }

    /// Where the first stop in `text` is.
    pub(crate) fn stop_in(&self, text: &str) -> Option<usize> {
        self.stops.iter().filter_map(|stop| text.find(stop)).min()
    }

    /// What is new in `text`, short of what may yet become a stop or another character.
    pub(crate) fn next_piece<'a>(&mut self, text: &'a str) -> &'a str {
        let whole = text.trim_end_matches(char::REPLACEMENT_CHARACTER);
        let may_stop = |&at: &usize| {
            whole.get(at..).is_some_and(|end| self.stops.iter().any(|stop| stop.starts_with(end)))
        };
        self.rest(&whole[..(self.given..whole.len()).find(may_stop).unwrap_or(whole.len())])
    }

    /// All of `text` that has not been handed on.
    pub(crate) fn rest<'a>(&mut self, text: &'a str) -> &'a str {
        let fresh = text.get(self.given..).unwrap_or_default();
        self.given += fresh.len();
        fresh
    }
}

#[test]
fn no_piece_has_half_a_character_or_any_of_a_stop() {
    let mut stream = TextStream::new(&["END".into()]);
    let pieces = ["caf\u{fffd}", "café E", "café Ed EN"].map(|text| stream.next_piece(text));
    assert_eq!(pieces, ["caf", "é ", "Ed "]);
    assert_eq!((stream.stop_in("café Ed EN"), stream.stop_in("café Ed END.")), (None, Some(9)));
    assert_eq!(stream.rest("café Ed "), "");
}

//! A growing reply, handed on piece by piece up to its first stop sequence.

pub(crate) struct Spout<'a> {
    stops: &'a [String],
    sink: &'a dyn Fn(&str),
    given: usize,
}

impl<'a> Spout<'a> {
    pub(crate) fn new(stops: &'a [String], sink: &'a dyn Fn(&str)) -> Self {
        Self { stops, sink, given: 0 }
    }

    /// Hands on what is new in `text`, short of what may yet become a stop or another character. Says
    /// whether it has reached a stop.
    pub(crate) fn pour(&mut self, text: &str) -> bool {
        if self.stop_in(text).is_some() {
            return true;
        }
        let whole = text.trim_end_matches(char::REPLACEMENT_CHARACTER);
        let may_stop = |&at: &usize| {
            whole.get(at..).is_some_and(|end| self.stops.iter().any(|stop| stop.starts_with(end)))
        };
        self.give(&whole[..(self.given..whole.len()).find(may_stop).unwrap_or(whole.len())]);
        false
    }

    /// The reply without its stop. All of it has then been handed on.
    pub(crate) fn finish(mut self, mut text: String) -> String {
        text.truncate(self.stop_in(&text).unwrap_or(text.len()));
        self.give(&text);
        text
    }

    fn stop_in(&self, text: &str) -> Option<usize> {
        self.stops.iter().filter(|stop| !stop.is_empty()).filter_map(|stop| text.find(stop)).min()
    }

    fn give(&mut self, text: &str) {
        if let Some(fresh) = text.get(self.given..).filter(|fresh| !fresh.is_empty()) {
            (self.sink)(fresh);
            self.given = text.len();
        }
    }
}

#[test]
fn no_piece_has_half_a_character_or_any_of_a_stop() {
    let (pieces, stops) = (std::cell::RefCell::new(Vec::new()), ["END".to_owned()]);
    let sink = |piece: &str| pieces.borrow_mut().push(piece.to_owned());
    let mut spout = Spout::new(&stops, &sink);
    let stopped = ["caf\u{fffd}", "café E", "café Ed EN", "café Ed END."].map(|so| spout.pour(so));
    assert_eq!(stopped, [false, false, false, true]);
    assert_eq!(spout.finish("café Ed END.".into()), "café Ed ");
    assert_eq!(pieces.into_inner(), ["caf", "é ", "Ed "]);
}

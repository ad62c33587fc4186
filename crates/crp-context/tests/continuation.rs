//! Texts over many windows.

use crp_context::{Continuation, Cue, Stop};
use crp_core::{FinishReason, ModelReply};

fn reply(text: &str, is_cut: bool) -> ModelReply {
    let mut reply = ModelReply::new(text);
    reply.finish = if is_cut { FinishReason::Length } else { FinishReason::Stop };
    reply
}

/// The text is stored and read again between windows, as a run's is.
fn write(
    mut text: Continuation,
    mut model: impl FnMut(&Cue) -> ModelReply,
) -> (Continuation, Stop) {
    loop {
        text = serde_json::from_value(serde_json::json!(text)).unwrap();
        let cue = text.cue(1500);
        assert!(cue.notes.len() + cue.reply_start.len() < 3000);
        if let Some(stop) = text.absorb(&model(&cue)) {
            return (text, stop);
        }
    }
}

#[test]
fn a_text_that_is_cut_anywhere_comes_back_whole() {
    let whole: String =
        (0..300).map(|n| format!("Kiln number {n} reached {} degrees. ", 900 + 7 * n)).collect();
    for (can_prefill, echo) in [(true, 0), (false, 25), (false, 140)] {
        let mut at = 0;
        let (text, stop) =
            write(Continuation::new("Describe the kilns.", 64, 100, can_prefill), |cue| {
                assert!(
                    cue.reply_start.is_empty() != (can_prefill && at > 0)
                        && whole[..at].ends_with(&cue.reply_start)
                );
                let start = at.saturating_sub(echo);
                at = whole.len().min(at + 211);
                reply(&whole[start..at], at < whole.len())
            });
        assert_eq!((text.text(), stop), (&*whole, Stop::TaskComplete));
    }
}

#[test]
fn it_says_whether_it_repeated_or_ran_out() {
    let same = "One two three four five six seven eight nine ten eleven twelve. ";
    let (text, stop) = write(Continuation::new("Count.", 64, 10, true), |_| reply(same, true));
    assert_eq!((text.text(), text.windows(), stop), (same, 3, Stop::Repeating));

    let mut numbers = 0..;
    let (text, stop) = write(Continuation::new("Count.", 64, 4, true), |_| {
        reply(&format!("{} ", numbers.next().unwrap()), true)
    });
    assert_eq!((text.text(), stop), ("0 1 2 3 ", Stop::LimitReached));
}

#[test]
fn each_section_comes_once_though_the_model_runs_on() {
    let (text, stop) = write(
        Continuation::new("Write a 3-section guide to pots.", 64, 10, false),
        |cue| match &cue.section {
            None if cue.notes.is_empty() => {
                reply("Here:\n1. **Clay**: the stuff\n   1. Kinds\n2. Clay\n3. Wheel\n4. Fir", true)
            }
            None => reply("3. Firing\n4. Spare", false),
            Some(title) if title == "Wheel" && cue.notes.is_empty() => {
                reply("Centre it. Open", true)
            }
            Some(title) if title == "Wheel" => reply("Open it. Then pull th", true),
            Some(title) => reply(
                &format!("# Pots\n## {title}\nAll about {title}.\n\n## 2. Wheel\nToo soon"),
                true,
            ),
        },
    );
    let expected = "## 1. Clay\n\nAll about Clay.\n\n## 2. Wheel\n\nCentre it. Open it.\n\n## 3. Firing\n\nAll about Firing.";
    assert_eq!((text.text(), stop), (expected, Stop::TaskComplete));
}

#[test]
fn a_section_that_overruns_ends_where_it_starts_to_go_round() {
    let list = "- A wire for cutting clay from the wheel\n- A sponge\n- Another wire for cutting clay from the wheel\n- A spo";
    let task = "Write a guide with these sections: Tools, Clay, Glaze";
    let (text, _) =
        write(Continuation::new(task, 64, 10, true), |cue| match cue.section.as_deref() {
            Some("Tools") => reply(list, true),
            _ => reply("Soon.", false),
        });
    assert!(text.text().contains("the wheel\n- A sponge\n\n## 2. Clay"), "{}", text.text());
}

#[test]
fn too_few_titles_give_a_shorter_text_that_is_not_called_complete() {
    let task = "Write a guide in four sections.";
    let (text, stop) = write(Continuation::new(task, 64, 10, false), |cue| match &cue.section {
        None => reply("**1. Clay**\n### 2. Wheel\nSection 3: Kiln", false),
        Some(title) => reply(&format!("Section 9 says more on {title}.\n"), false),
    });
    assert!(text.text().ends_with("## 3. Kiln\n\nSection 9 says more on Kiln."), "{}", text.text());
    assert_eq!(stop, Stop::Repeating);
}

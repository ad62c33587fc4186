//! The paths that a clause can mean, so that the runtime copies one and the model does not retype it.

use crp_core::{
    mention::{self, MentionKind},
    text,
};

/// The files and folders that a clause names.
pub(super) struct Paths<'a> {
    files: Vec<&'a str>,
    folders: Vec<&'a str>,
}

impl<'a> Paths<'a> {
    /// `listed` are the words of `clause` that a listing has shown to exist.
    pub(super) fn of(clause: &'a str, listed: impl Iterator<Item = &'a str>) -> Self {
        let mentions = mention::mentions(clause);
        let of_kind = |kind| {
            mentions.iter().filter(move |mention| mention.kind == kind).map(|mention| mention.text)
        };
        let files: Vec<_> = of_kind(MentionKind::File).collect();
        let mut folders: Vec<_> = of_kind(MentionKind::Folder).collect();
        for item in listed.filter(|item| !files.contains(item)) {
            folders.extend((!folders.contains(&item)).then_some(item));
        }
        Self { files, folders }
    }

    /// Whether some word of the clause may be a folder that only a listing would reveal.
    pub(super) fn may_be_incomplete(clause: &str) -> bool {
        let paths = Paths::of(clause, std::iter::empty());
        let places = text::words(clause)
            .any(|word| text::listed("folder directory into inside under", &word));
        paths.folders.is_empty() && (places || paths.files.iter().all(|file| !file.contains('/')))
    }

    pub(super) fn folders(&self) -> Vec<String> {
        self.folders.iter().map(|&folder| folder.into()).collect()
    }

    /// Everything named.
    pub(super) fn existing(&self) -> Vec<String> {
        [self.files(), self.folders()].concat()
    }

    /// The files named; none if the clause asks for a copy, whose name it may not give.
    pub(super) fn files_to_change(&self, clause: &str) -> Vec<String> {
        let is_copy = |word: &str| text::listed("copy backup duplicate", &word.to_lowercase());
        if clause.split_whitespace().map(mention::bare).any(is_copy) {
            Vec::new()
        } else {
            self.files()
        }
    }

    /// Where a file goes when it is moved or renamed.
    pub(super) fn destination(&self) -> Option<String> {
        match (&self.files[..], &self.folders[..]) {
            ([file], [folder]) => Some(join(folder, file.rsplit_once('/')?.1)),
            ([file, name], []) => Some(match file.rsplit_once('/') {
                Some((folder, _)) if !name.contains('/') => join(folder, name),
                _ => (*name).into(),
            }),
            _ => None,
        }
    }

    /// A bare file name is also tried inside each folder.
    fn files(&self) -> Vec<String> {
        let places = |&file: &&str| {
            let folders = self.folders.iter().filter(|_| !file.contains('/'));
            folders.map(|folder| join(folder, file)).chain([file.into()]).collect::<Vec<_>>()
        };
        self.files.iter().flat_map(places).collect()
    }
}

fn join(folder: &str, name: &str) -> String {
    format!("{}/{name}", folder.trim_end_matches('/'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_destination_is_only_worked_out_when_it_is_plain() {
        let destination = |clause, listed: &[&'static str]| {
            Paths::of(clause, listed.iter().copied()).destination()
        };
        assert_eq!(destination("Move new/a.txt into done", &["done/"]).unwrap(), "done/a.txt");
        assert_eq!(destination("Rename new/a.txt to b.txt", &[]).unwrap(), "new/b.txt");
        assert_eq!(destination("Rename new/a.txt to old/b.txt", &[]).unwrap(), "old/b.txt");
        assert_eq!(destination("Move a.txt out of new", &["new"]), None);
    }

    #[test]
    fn a_bare_name_may_be_in_a_named_folder() {
        assert_eq!(
            Paths::of("Read a.txt in done", ["done"].into_iter()).existing(),
            ["done/a.txt", "a.txt", "done"]
        );
    }
}

//! Loads vectors, and puts an implementation through them.

use std::{
    collections::HashSet,
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use serde_json::{Map, Value};

use crate::{
    Implementation, Level, Outcome, Report, Task, VectorFile, Verdict,
    stage::{Script, Scripted},
    subject::Subject,
    upstream,
    vector::Vector,
};

const MAX_FILE_BYTES: u64 = 16 * 1024 * 1024;

macro_rules! areas {
    ($($area:literal)*) => { &[$(include_str!(concat!("../vectors/", $area, ".json"))),*] };
}
const BUILT_IN: &[&str] = areas! {
    "analysis" "audit" "budgets" "chains" "clarify" "compiler" "cso" "dag" "descriptors" "envelope" "frames" "gate"
    "governor" "headers" "inheritance" "operations" "policy" "runs" "selection" "stitching" "tokens" "transitions"
};

/// Vectors, ready to run.
#[derive(Debug, Clone)]
#[must_use]
pub struct Suite {
    cases: Vec<Case>,
    timeout: Duration,
}

#[derive(Debug, Clone)]
enum Case {
    Own { area: String, vector: Box<Vector> },
    Upstream(upstream::Vector),
}

/// Why vectors could not be loaded.
#[derive(Debug, thiserror::Error)]
#[error("cannot load the vectors in {}: {problem}", path.display())]
#[non_exhaustive]
pub struct LoadError {
    /// The file or folder.
    pub path: PathBuf,
    /// What is wrong with it.
    pub problem: String,
}

impl Suite {
    /// How long a task may take, unless [`with_timeout`](Self::with_timeout) says otherwise.
    pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(15);

    /// The vectors that this crate holds.
    pub fn built_in() -> Self {
        let cases = BUILT_IN.iter().flat_map(|text| cases(text).expect("the tests load these"));
        Self { cases: cases.collect(), timeout: Self::DEFAULT_TIMEOUT }
    }

    /// The vectors of a file, or of each `.json` file in a folder, in our format or in that of the
    /// protocol's own vectors.
    pub fn load(path: &Path) -> Result<Self, LoadError> {
        let wrong = |path: &Path, problem: String| LoadError { path: path.into(), problem };
        let (mut all, mut ids) = (Vec::new(), HashSet::new());
        for file in files(path).map_err(|error| wrong(path, error.to_string()))? {
            let text = read(&file).map_err(|error| wrong(&file, error.to_string()))?;
            for case in cases(&text).map_err(|error| wrong(&file, error.to_string()))? {
                if !ids.insert(case.id().to_owned()) {
                    return Err(wrong(&file, format!("the id {:?} is used twice", case.id())));
                }
                all.push(case);
            }
        }
        if all.is_empty() {
            return Err(wrong(path, "there are none".into()));
        }
        Ok(Self { cases: all, timeout: Self::DEFAULT_TIMEOUT })
    }

    /// Keeps the vectors that have any of `names` as their id, area or level, in any letter case.
    /// Each of the protocol's levels takes in those below it.
    pub fn only(mut self, names: &[String]) -> Self {
        self.cases.retain(|case| {
            names.iter().map(|name| name.trim()).any(|name| {
                [case.id(), case.area()].iter().any(|own| own.eq_ignore_ascii_case(name))
                    || name.parse::<Level>().is_ok_and(|level| level.includes(case.level()))
            })
        });
        self
    }

    /// Keeps the vectors that a [`Remote`](crate::Remote) gateway can be put through.
    pub fn over_http(mut self) -> Self {
        self.cases.retain(|case| match case {
            Case::Own { vector, .. } => {
                matches!(vector.task, Task::Respond { .. } | Task::Converse { .. })
            }
            Case::Upstream(_) => true,
        });
        self
    }

    /// Fails a vector when one of its tasks takes longer than this.
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// How many vectors it has.
    pub fn len(&self) -> usize {
        self.cases.len()
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.cases.is_empty()
    }

    /// Runs each vector, and calls `observer` with its outcome. An implementation that cannot say
    /// hello fails them all.
    pub async fn run(
        &self,
        implementation: &mut dyn Implementation,
        mut observer: impl FnMut(&Outcome),
    ) -> Report {
        let mut subject = Subject::new(implementation, self.timeout);
        let hello = subject.ask(Task::Hello {}, Script::default()).await;
        let mut outcomes = Vec::new();
        for case in &self.cases {
            let start = Instant::now();
            let verdict = match &hello {
                Err(Verdict::Broke { error }) => {
                    Verdict::Broke { error: format!("at hello, {error}") }
                }
                _ => case.judge(&mut subject).await.unwrap_or_else(|verdict| verdict),
            };
            observer(outcomes.push_mut(case.outcome(verdict, start.elapsed())));
        }
        implementation.finish().await;
        let hello = hello.unwrap_or_default();
        let said = |field: &str| hello[field].as_str().unwrap_or("unknown").to_owned();
        Report::new(said("name"), said("version"), outcomes)
    }
}

fn files(path: &Path) -> io::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let mut files: Vec<_> =
        fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<_>>()?;
    files.retain(|file| file.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("json")));
    files.sort();
    Ok(files)
}

fn read(file: &Path) -> io::Result<String> {
    let text = io::read_to_string(File::open(file)?.take(MAX_FILE_BYTES + 1))?;
    if text.len() as u64 > MAX_FILE_BYTES {
        return Err(io::Error::other(format!(
            "it is larger than the limit of {MAX_FILE_BYTES} bytes"
        )));
    }
    Ok(text.trim_start_matches('\u{feff}').into())
}

fn cases(text: &str) -> serde_json::Result<Vec<Case>> {
    if serde_json::from_str::<Value>(text)?["vectors"][0]["test_id"].is_string() {
        let upstream::File { vectors } = serde_json::from_str(text)?;
        return Ok(vectors.into_iter().map(Case::Upstream).collect());
    }
    let VectorFile { area, vectors, .. } = serde_json::from_str(text)?;
    let silence = Scripted::new(Script::default()).testify(Map::new());
    if let Some(idle) = vectors.iter().find(|vector| vector.expect.differences(&silence).is_empty())
    {
        return Err(serde::de::Error::custom(format!("the vector {:?} expects nothing", idle.id)));
    }
    Ok(vectors
        .into_iter()
        .map(|vector| Case::Own { area: area.clone(), vector: vector.into() })
        .collect())
}

impl Case {
    fn id(&self) -> &str {
        match self {
            Self::Own { vector, .. } => &vector.id,
            Self::Upstream(vector) => &vector.test_id,
        }
    }

    fn area(&self) -> &str {
        match self {
            Self::Own { area, .. } => area,
            Self::Upstream(vector) => &vector.category,
        }
    }

    fn level(&self) -> Level {
        match self {
            Self::Own { vector, .. } => vector.level,
            Self::Upstream(vector) => vector.conformance_level,
        }
    }

    async fn judge(&self, subject: &mut Subject<'_>) -> Result<Verdict, Verdict> {
        let differences = match self {
            Self::Own { vector, .. } if vector.needs_script && !subject.follows_the_script() => {
                return Err(Verdict::Unsupported {
                    reason: "it needs the runner as its model".into(),
                });
            }
            Self::Own { vector, .. } => vector
                .expect
                .differences(&subject.ask(vector.task.clone(), vector.script.clone()).await?),
            Self::Upstream(vector) => vector.differences(subject).await?,
        };
        Ok(if differences.is_empty() { Verdict::Passed } else { Verdict::Failed { differences } })
    }

    fn outcome(&self, verdict: Verdict, took: Duration) -> Outcome {
        let (rule, reading) = match self {
            Self::Own { vector, .. } => {
                (format!("{} ({})", vector.rule, vector.source), vector.reading.clone())
            }
            Self::Upstream(vector) => (vector.description.clone(), None),
        };
        let (id, area, level) = (self.id().into(), self.area().into(), self.level());
        Outcome { id, area, level, rule, reading, verdict, seconds: took.as_secs_f64() }
    }
}

use crp_core::*;
use crp_policy::{Action, Checkpoint, Gate, Resolution};
use crp_stl::*;
use crp_tcf::{CapabilityStore, Fabric};
use serde_json::{Value, json};

/// A tool whose arguments are all required strings. An id with a dot is `server.name`.
pub fn tool(
    id: &str,
    description: &str,
    class: SafetyClass,
    arguments: &[&str],
) -> CapabilityDescriptor {
    let properties: Value =
        arguments.iter().map(|name| (*name, json!({"type": "string"}))).collect();
    let schema = json!({"type": "object", "properties": properties, "required": arguments});
    let mut tool = CapabilityDescriptor::new(id.parse().unwrap(), description, schema);
    tool.cost_profile.safety_class = class;
    if let Some((server, name)) = id.split_once('.') {
        tool.metadata.provider = Some(server.into());
        tool.metadata.extra.insert("name".into(), name.into());
    }
    tool
}

pub fn call(name: &str, arguments: Value) -> ModelReply {
    ModelReply::new(json!({"name": name, "arguments": arguments}).to_string())
}

pub fn say(text: &str) -> ModelReply {
    ModelReply::new(text)
}

pub fn count_tokens(text: &str) -> usize {
    text.len().div_ceil(3)
}

pub type Results = Box<dyn Fn(&ToolCall) -> Result<ToolOutput, ToolError>>;

pub struct World {
    pub tools: Vec<CapabilityDescriptor>,
    pub servers: Vec<ServerInfo>,
    pub gate: Gate,
    pub profile: CapabilityProfile,
    pub window: usize,
    pub results: Results,
    /// The user's responses, in order. When they run out, nobody is there.
    pub responses: Vec<Resolution>,
}

/// What the driver was asked to do, in order.
#[derive(Debug)]
pub enum Act {
    Prompted(ModelRequest),
    Asked(Checkpoint, Resolution),
    Ran(ToolCall),
}

pub struct Trace {
    pub outcome: Outcome,
    pub events: Vec<Event>,
    pub acts: Vec<Act>,
    pub budget: usize,
}

impl World {
    pub fn new(tools: Vec<CapabilityDescriptor>, result: &'static str) -> Self {
        Self {
            tools,
            servers: Vec::new(),
            gate: Gate::default(),
            profile: CapabilityProfile::SmallLocal,
            window: 4096,
            results: Box::new(move |_| Ok(ToolOutput::text(result))),
            responses: Vec::new(),
        }
    }

    pub fn run(&self, request: &str, replies: impl IntoIterator<Item = ModelReply>) -> Trace {
        self.try_run(request, replies).unwrap()
    }

    pub fn try_run(
        &self,
        request: &str,
        replies: impl IntoIterator<Item = ModelReply>,
    ) -> Result<Trace, RequestError> {
        let mut store = Fabric::default();
        store.register(self.tools.clone()).unwrap();
        let desk = Desk::new(None, &self.servers, &self.tools);
        let env = Environment::new(&self.gate, &desk, &count_tokens, 1.5);
        let mut run = Run::new(
            SessionId::random(),
            request,
            CueClassifier.plan(request),
            self.profile,
            self.window,
            &env,
        )?;
        let (mut replies, mut responses) = (replies.into_iter(), self.responses.iter().cloned());
        let (mut events, mut acts) = (Vec::new(), Vec::new());
        for _ in 0..1000 {
            let step = run.next(&env);
            // Between any two steps, a run must survive being saved and loaded.
            run = serde_json::from_value(json!(run)).unwrap();
            events.extend(run.take_events());
            let input = match step {
                Step::Select(query) => Some(Input::Selection(
                    crp_tcf::select(&store, &query, &|tool| self.gate.policy().forbids(tool))
                        .unwrap(),
                )),
                Step::Generate(request) => {
                    acts.push(Act::Prompted(request));
                    Some(
                        replies.next().map_or_else(
                            || Input::Failure("the script ran out".into()),
                            Input::Reply,
                        ),
                    )
                }
                Step::Execute(call) => {
                    acts.push(Act::Ran(call.call().clone()));
                    Some(Input::Result((self.results)(call.call())))
                }
                Step::Clarify(checkpoint) => {
                    let response = responses
                        .next()
                        .or_else(|| checkpoint.context.as_ref().map(|_| Action::Skip.into()));
                    acts.extend(response.clone().map(|response| Act::Asked(checkpoint, response)));
                    response.map(Input::Resolution)
                }
                Step::Finish => None,
            };
            match input {
                Some(input) => run.feed(input, &env).unwrap(),
                None => {
                    return Ok(Trace {
                        budget: run.frame_budget(),
                        outcome: run.into_outcome(),
                        events,
                        acts,
                    });
                }
            }
        }
        panic!("the run did not end");
    }
}

pub fn text_of(request: &ModelRequest) -> String {
    request.messages.iter().map(|message| message.content.as_str()).collect::<Vec<_>>().join("\n")
}

/// The names that a request's schema lets the model call, with their argument schemas.
pub fn callable(request: &ModelRequest) -> Vec<(&str, &Value)> {
    let choices = request
        .contract
        .schema()
        .and_then(|schema| schema["anyOf"].as_array())
        .into_iter()
        .flatten();
    choices
        .map(|choice| {
            (
                choice["properties"]["name"]["enum"][0].as_str().unwrap(),
                &choice["properties"]["arguments"],
            )
        })
        .collect()
}

impl Trace {
    pub fn request(&self, index: usize) -> &ModelRequest {
        self.acts
            .iter()
            .filter_map(|act| if let Act::Prompted(request) = act { Some(request) } else { None })
            .nth(index)
            .unwrap()
    }

    pub fn prompt(&self, index: usize) -> String {
        text_of(self.request(index))
    }

    pub fn ran(&self) -> Vec<&str> {
        self.acts
            .iter()
            .filter_map(
                |act| if let Act::Ran(call) = act { Some(call.tool.as_str()) } else { None },
            )
            .collect()
    }

    pub fn violation(&self) -> &str {
        &self.outcome.halt.as_ref().unwrap().problematic_frame.violation
    }
}

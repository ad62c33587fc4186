//! Rows that go through the loop, each in both the positioned and the `react` mode.

use std::sync::Arc;

use crp::{
    protocol::{ModelReply, ModelRequest, ProviderError},
    *,
};
use serde_json::{Value, json};

use crate::mocks::{self, Log, list, of_method};

const MODES: [ExecutionMode; 2] = [ExecutionMode::PositionedToolLoop, ExecutionMode::React];

/// The result, and the calls that reached the server.
async fn run(
    provider: Arc<dyn Provider>,
    spec: Value,
    request: &str,
    mode: ExecutionMode,
) -> (RunResult, Vec<Value>) {
    let (tools, log) = mocks::toolbox(&json!({"shop": spec})).await;
    let client = Client::builder()
        .provider(provider)
        .toolbox(tools)
        .capability_store(tcf::Fabric::default());
    let client = client.reviewer(Arc::new(ApproveAll)).build().await.unwrap();
    let result = client.dispatch_positioned(request).mode(mode).await.unwrap();
    let call = |message: &Value| json!({"name": message["params"]["name"], "arguments": message["params"]["arguments"]});
    (result, of_method(&log, "tools/call").iter().map(call).collect())
}

pub async fn model_reply(input: &Value, expected: &Value) {
    let response = |message: &Value, finish: &Value| {
        let body = json!({"choices": [{"message": message, "finish_reason": finish}]}).to_string();
        json!({"status": 200, "headers": {"content-type": "application/json"}, "body": body})
    };
    let name = input["tools"][0]["name"].as_str().unwrap();
    let request = format!("{} `{}`", name.replace('_', " "), expected["calls"][0]["arguments"]);
    let stranger = input["message"].to_string().replace(name, "unoffered").parse().unwrap();
    for (mode, message) in
        MODES.into_iter().flat_map(|mode| [(mode, &input["message"]), (mode, &stranger)])
    {
        let responses = [
            response(message, &input["finish_reason"]),
            response(&json!({"content": "Done."}), &json!("stop")),
        ];
        let (provider, seen) = mocks::model("openai-compatible", &Value::Null, &responses).await;
        let (result, calls) =
            run(Arc::new(provider), json!({"tools": input["tools"]}), &request, mode).await;
        let was_asked_again = seen.lock().unwrap()[1].1.to_string().contains("could not be used");
        let is_refused = calls.is_empty() && was_asked_again;
        match expected["outcome"].as_str().unwrap() {
            outcome if outcome == "reask" || *message == stranger => {
                assert!(is_refused, "{mode}: {calls:?}")
            }
            "calls_or_reask" if is_refused => {}
            _ => assert_eq!(json!(calls), expected["calls"], "{mode}: {}", result.text),
        }
        assert!(
            result.status != Status::Complete || result.text == "Done.",
            "{mode}: {}",
            result.text
        );
    }
}

/// A model that follows a row's script, and remembers its prompts.
pub struct Script {
    input: Value,
    at: std::sync::Mutex<usize>,
    prompts: Log<String>,
}

impl Script {
    pub fn new(input: &Value) -> Arc<Self> {
        Arc::new(Self { input: input.clone(), at: 0.into(), prompts: Log::default() })
    }
}

#[async_trait]
impl Provider for Script {
    fn id(&self) -> &str {
        "script"
    }

    fn context_window(&self) -> usize {
        self.input["context_tokens"].as_u64().unwrap_or(4096) as usize
    }

    fn profile(&self) -> CapabilityProfile {
        CapabilityProfile::SmallLocal
    }

    async fn complete(&self, request: &ModelRequest) -> Result<ModelReply, ProviderError> {
        let prompt = json!([request.messages, request.tools]).to_string();
        assert!(self.count_tokens(&prompt) + request.max_tokens <= self.context_window());
        let (steps, mut at) = (list(&self.input["model_script"]), self.at.lock().unwrap());
        // The runtime finds the lines of a long result by itself.
        *at += usize::from(steps.get(*at).is_some_and(|step| step["look_up"].is_string()));
        let step = &steps[if self.input["repeat_script"] == true {
            *at % steps.len()
        } else {
            (*at).min(steps.len() - 1)
        }];
        let next = step["answer"].as_str().map_or_else(|| step.to_string(), String::from);
        if let Some(decision) = crp::stl::stand_in(request, &next) {
            return Ok(decision);
        }
        *at += 1;
        self.prompts.lock().unwrap().push(prompt);
        Ok(ModelReply::new(next))
    }
}

pub async fn agent_run(input: &Value, expected: &Value) {
    let numbered = |template: &str, n: u64| template.replace("{n}", &n.to_string());
    let (filler, mut tools) = (&input["filler_tools"], list(&input["tools"]).to_vec());
    tools.extend(
        (1..=filler["count"].as_u64().unwrap_or(0))
            .map(|n| numbered(&filler["template"].to_string(), n).parse::<Value>().unwrap()),
    );
    let (mut results, mut is_huge) = (input["results"].clone(), false);
    for result in results
        .as_object_mut()
        .unwrap()
        .values_mut()
        .filter(|result| result["generate"].is_object())
    {
        let made = &result["generate"];
        let line = |n: u64| {
            numbered(
                made["replace"].get(n.to_string()).unwrap_or(&made["template"]).as_str().unwrap(),
                n,
            ) + "\n"
        };
        let text: String = (1..=made["lines"].as_u64().unwrap()).map(line).collect();
        (*result, is_huge) = (json!({"content": [{"type": "text", "text": text}]}), true);
    }
    for mode in MODES {
        let script = Script::new(input);
        let (result, calls) = run(
            script.clone(),
            json!({"tools": tools, "results": results}),
            input["user"].as_str().unwrap(),
            mode,
        )
        .await;
        let (prompts, why) =
            (script.prompts.lock().unwrap(), format!("{mode}: {} {calls:?}", result.text));
        let (first, last) = (&prompts[0], prompts.last().unwrap());
        let shown =
            tools.iter().filter(|tool| first.contains(tool["name"].as_str().unwrap())).count();
        assert!(shown <= 3 && first.contains(tools[0]["name"].as_str().unwrap()), "{why}");
        for (key, is_exact) in [("executions", true), ("max_executions", false)] {
            for (tool, count) in expected[key].as_object().into_iter().flatten() {
                let (made, count) = (
                    calls.iter().filter(|call| call["name"] == *tool).count() as u64,
                    count.as_u64().unwrap(),
                );
                assert!(made == count || (!is_exact && made < count), "{why}");
            }
        }
        if let Some(answer) = expected["answer_contains"].as_str() {
            assert!(
                result.status == Status::Complete
                    && result.text.contains(answer)
                    && last.contains(answer),
                "{why}"
            );
            assert!(!is_huge || last.contains("only") || last.contains(" of "), "{last}");
        } else {
            assert!(
                result.status == Status::Stopped
                    && result.text.contains("repeating")
                    && last.contains("repeats"),
                "{why}"
            );
        }
    }
}

#[tokio::test]
async fn polling_is_not_repetition() {
    for mode in MODES {
        let poll = json!({"name": "get_heat", "arguments": {}});
        let script = Script::new(
            &json!({"model_script": [poll, poll, poll, poll, poll, poll, {"answer": "It is at 40."}]}),
        );
        let heat = Arc::new(std::sync::Mutex::new([900, 700, 500, 300, 100, 40].into_iter()));
        let tool = FnTool::new(
            "get_heat",
            "The heat of the kiln.",
            move |_: serde_json::Map<String, Value>| {
                let now = heat.lock().unwrap().next();
                async move { Ok::<_, std::convert::Infallible>(json!({"heat": now})) }
            },
        );
        let client = Client::builder().provider(script).tool(tool.unwrap()).build().await.unwrap();
        let result = client
            .dispatch_positioned("What is the heat of the kiln once it is cool?")
            .mode(mode)
            .await
            .unwrap();
        assert_eq!(
            (result.status, result.calls.len()),
            (Status::Complete, 6),
            "{mode}: {}",
            result.text
        );
    }
}

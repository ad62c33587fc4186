//! Policy, analysis, budget and sub-agents, through the client.

use std::{
    collections::VecDeque,
    convert::Infallible,
    sync::{Arc, Mutex},
};

use crp::{
    protocol::{
        ModelReply, ModelRequest, ProviderError,
        chain::{Chain, Integrity, MasterKey},
        token::TokenError,
    },
    *,
};
use serde_json::{Value, json};

#[derive(Default)]
struct Script {
    replies: Mutex<VecDeque<String>>,
    prompts: Mutex<Vec<String>>,
}

#[async_trait]
impl Provider for Script {
    fn id(&self) -> &str {
        "script"
    }

    fn context_window(&self) -> usize {
        4096
    }

    async fn complete(&self, request: &ModelRequest) -> Result<ModelReply, ProviderError> {
        if let Some(reply) =
            stl::stand_in(request, self.replies.lock().unwrap().front().map_or("", |next| next))
        {
            return Ok(reply);
        }
        self.prompts.lock().unwrap().push(json!(request.messages).to_string());
        self.replies
            .lock()
            .unwrap()
            .pop_front()
            .map(ModelReply::new)
            .ok_or(ProviderError::Failed("the script ran out".into()))
    }
}

fn script(replies: &[&str]) -> Arc<Script> {
    Arc::new(Script {
        replies: Mutex::new(replies.iter().map(|&reply| reply.into()).collect()),
        ..Script::default()
    })
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Kiln {
    kiln: String,
}

const ASK: &str = "Get the heat of kiln K-1 now";
const GET: &str = r#"{"name": "get_heat", "arguments": {"kiln": "K-1"}}"#;
const RIGHT: &str = "The heat of K-1 is 900.";
const WRONG: &str = "The heat of K-1 is 750.";

fn builder(script: Arc<Script>) -> ClientBuilder {
    let heat =
        |Kiln { kiln }| async move { Ok::<_, Infallible>(format!("The heat of {kiln} is 900.")) };
    Client::builder()
        .provider(script)
        .capability_store(tcf::Fabric::default())
        .tool(FnTool::new("get_heat", "Get the heat of a kiln.", heat).unwrap())
}

async fn client(policy: &str, replies: &[&str]) -> Client {
    builder(script(replies)).policy(policy.parse().unwrap()).build().await.unwrap()
}

#[tokio::test]
async fn a_wrong_answer_is_revised_twice_and_then_withheld_unseen() {
    let model = script(&[GET, WRONG, WRONG, WRONG, "Noted."]);
    let policy = "require-grounding 0.80; upgrade-on-risk reflexive".parse().unwrap();
    let client = builder(model.clone()).policy(policy).build().await.unwrap();
    let result = client.agent().send(ASK).await.unwrap();

    let halt = result.halt.as_ref().unwrap();
    assert_eq!(halt.problematic_frame.policy_rule.as_deref(), Some("require-grounding 0.80"));
    assert_eq!(result.headers["CRP-Safety-Distortions"], "1; types=NUMBER_CHANGED");
    assert!(
        result.event_stream.iter().any(|signed| signed.event.operation == Some(Operation::Revise))
    );
    assert!(!json!(result).to_string().contains("is 750") && result.unsupported.is_empty());

    let next = client.agent().send("The kiln is blue.").await.unwrap();
    assert_eq!((next.status, &next.halt), (Status::Complete, &None));
    assert_eq!(next.cso.preventive_halt_history, std::slice::from_ref(halt));
    let prompts = model.prompts.lock().unwrap().concat();
    assert!(
        prompts.contains("do not bear out 750")
            && !prompts.contains("grounding")
            && !prompts.contains("withheld")
    );
}

#[tokio::test]
async fn a_revision_that_is_right_is_given() {
    let result =
        client("require-grounding 0.8; upgrade-on-risk reflexive", &[GET, WRONG, WRONG, RIGHT])
            .await
            .dispatch_positioned(ASK)
            .await
            .unwrap();
    assert_eq!(
        (result.text.as_str(), result.headers["CRP-Safety-Hallucination-Risk"].as_str()),
        (RIGHT, "LOW")
    );
    assert!(!result.headers.contains_key("CRP-Safety-Entailment-Score"));
}

#[tokio::test]
async fn a_held_answer_waits_for_approval() {
    let client = client("oversight human-review", &[GET, WRONG, WRONG]).await;
    let held = client.agent().send(ASK).await.unwrap();
    assert_eq!((held.status, held.resumable), (Status::Halted, true));
    let released = client.agent().resume().answer(Resolution::answer("approve")).await.unwrap();
    assert_eq!((released.status, released.text.as_str()), (Status::Complete, WRONG));
}

#[tokio::test]
async fn a_report_only_policy_refuses_nothing_and_is_posted() {
    let (sender, mut posts) = tokio::sync::mpsc::channel(1);
    let routes = axum::Router::new().route(
        "/",
        axum::routing::post(async move |axum::Json::<Value>(body)| {
            sender.send(body).await.unwrap()
        }),
    );
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let policy = format!(
        "block-tools get_heat; block-fabrication; report-uri http://{}/",
        listener.local_addr().unwrap()
    );
    tokio::spawn(axum::serve(listener, routes).into_future());

    let client = builder(script(&[GET, WRONG, WRONG]))
        .report_only(policy.parse().unwrap())
        .build()
        .await
        .unwrap();
    let result = client.dispatch_positioned(ASK).await.unwrap();
    assert_eq!((result.status, result.calls_total), (Status::Complete, 1));
    assert_eq!(result.headers["CRP-Safety-Policy-Violation"], "answer:fabrication, blocklist");
    assert_eq!(posts.try_recv().unwrap()["warnings"][0]["policy_rule"], "block-tools get_heat");
}

#[tokio::test]
async fn a_session_keeps_its_policy_and_its_rate() {
    let client = builder(script(&[GET, RIGHT, GET])).build().await.unwrap();
    let terms = |policy| Terms::from_headers([("CRP-Safety-Policy", policy)]).unwrap();
    client.agent().send(ASK).terms(terms("rate-limit 2/3600")).await.unwrap();
    let loosened = client.agent().send(ASK).terms(terms("rate-limit 3/3600")).await;
    assert!(matches!(loosened, Err(Error::Loosened(_))));
    let limited = client.agent().send(ASK).terms(terms("rate-limit 1/3600")).await.unwrap();
    assert_eq!((limited.calls_total, limited.resumable), (0, true));
    assert!(limited.headers["CRP-Safety-Retry-After"].parse::<u32>().unwrap() > 3000);
}

#[tokio::test]
async fn risky_answers_open_the_circuit_for_good() {
    let client = builder(script(&[GET, WRONG, WRONG, WRONG, WRONG])).reviewer(Arc::new(ApproveAll));
    let client = client.safety_budget("0.4".parse().ok()).build().await.unwrap();
    let first = client.agent().send(ASK).await.unwrap();
    assert_eq!(
        (first.status, first.headers["CRP-Safety-Budget-Warning"].as_str()),
        (Status::Complete, "caution")
    );
    assert_eq!(client.agent().budget().unwrap().remaining(), 0.25);
    for _ in 0..2 {
        let halted = client.agent().send(ASK).await.unwrap();
        assert_eq!(halted.halt.as_ref().unwrap().crp_halt_reason, "SAFETY_BUDGET_DEPLETED");
    }
    assert_eq!(client.conversation().budget().unwrap().remaining(), 0.4);
}

#[tokio::test]
async fn windows_chain_and_only_the_latest_token_goes_on() {
    let key = MasterKey::random();
    let client =
        builder(script(&[GET, RIGHT, RIGHT])).master_key(key.clone()).build().await.unwrap();
    let first = client.dispatch_positioned(ASK).await.unwrap();
    let token = client.session_token(&first).unwrap();
    let second = client.session_for_token(&token, None).unwrap().send(ASK).await.unwrap();
    assert!(matches!(
        client.session_for_token(&token, None),
        Err(Error::Token(TokenError::ChainTipMismatch))
    ));
    let chain = Chain::new(&key.into(), first.session_id.clone());
    assert_eq!(
        chain.verify_windows(&[first.window, second.window.clone()], None),
        Integrity::Valid
    );

    assert_eq!(client.verify(&second), Ok(()));
    let (mut reworded, mut forged) = (second.clone(), second);
    reworded.outcome.text = WRONG.into();
    forged.outcome.cso.established_facts[0].statement = WRONG.into();
    assert!(client.verify(&reworded).is_err() && client.verify(&forged).is_err());
}

const HAND_DOWN: &str =
    r#"{"name": "potter", "arguments": {"task": "Get the heat of kiln K-1 now"}}"#;

async fn above(child: Client, policy: &str, replies: &[&str]) -> Client {
    let agent = SubAgent::new("potter", "Gets the heat of a kiln.", child).unwrap();
    Client::builder()
        .provider(script(replies))
        .sub_agent(agent)
        .policy(policy.parse().unwrap())
        .build()
        .await
        .unwrap()
}

#[tokio::test]
async fn a_sub_agent_spends_its_parents_budget_and_links_its_chain() {
    let child = builder(script(&[GET, WRONG, WRONG])).build().await.unwrap();
    let parent = above(child, "block-pii", &[HAND_DOWN, WRONG]).await;
    let result = parent.agent().send(ASK).await.unwrap();
    assert_eq!(
        (result.status, parent.agent().budget().unwrap().remaining()),
        (Status::Complete, 0.85)
    );

    let link = result.event_stream.iter().find_map(|signed| match &signed.event.data {
        EventData::SubAgentReturned { child_session, child_tip, .. } => {
            Some((child_session.clone(), child_tip))
        }
        _ => None,
    });
    let (session, tip) = link.unwrap();
    let events: Vec<protocol::chain::SignedEvent> =
        cso::Session::new(parent.session_store().clone(), session)
            .latest(cso::Log::Events, 100)
            .unwrap();
    assert_eq!(&events.last().unwrap().signature, tip);
    assert!(
        matches!(&events[2].event.data, EventData::PolicyApplied { policy, .. } if policy == "block-pii")
    );
    assert!(
        matches!(&events[3].event.data, EventData::DelegatedBy { parent_session, depth: 1, .. } if *parent_session == result.session_id)
    );
}

#[tokio::test]
async fn a_sub_agent_is_held_to_its_parents_policy() {
    let child = builder(script(&[GET])).build().await.unwrap();
    let result = above(child, "block-parameter get_heat kiln", &[HAND_DOWN])
        .await
        .dispatch_positioned(ASK)
        .await
        .unwrap();
    assert_eq!(result.halt.as_ref().unwrap().problematic_frame.violation, "sub_agent_halted");
    assert!(result.text.contains("block-parameter get_heat kiln"));
}

#[tokio::test]
async fn agents_go_only_five_deep() {
    for (depth, status) in [(5, Status::Complete), (6, Status::Halted)] {
        let mut client = builder(script(&[GET, RIGHT])).build().await.unwrap();
        for _ in 0..depth {
            client = above(client, "block-pii", &[HAND_DOWN, RIGHT]).await;
        }
        assert_eq!(client.dispatch_positioned(ASK).await.unwrap().status, status);
    }
}

#[tokio::test]
async fn a_task_that_a_model_wrote_is_not_the_users_wish() {
    let reset = FnTool::new("reset_kiln", "Reset a kiln.", |Kiln { kiln }| async move {
        Ok::<_, Infallible>(kiln)
    });
    let child = Client::builder()
        .provider(script(&[r#"{"name": "reset_kiln", "arguments": {"kiln": "K-1"}}"#]));
    let child =
        child.tool(reset.unwrap().with_safety(SafetyClass::Mutating)).build().await.unwrap();
    let parent = above(
        child,
        "block-pii",
        &[r#"{"name": "potter", "arguments": {"task": "Reset kiln K-1"}}"#],
    )
    .await;
    assert!(parent.dispatch_positioned(ASK).await.unwrap().text.contains("did not ask for"));
}

#[tokio::test]
async fn a_held_answer_is_judged_again_and_a_refused_one_is_not_kept() {
    for (answer, tighter) in [("approve", "halt-on HIGH"), ("deny", "warn-on HIGH")] {
        let client = builder(script(&[GET, WRONG, WRONG])).reviewer(Arc::new(Later));
        let client =
            client.policy("oversight human-review".parse().unwrap()).build().await.unwrap();
        assert!(client.agent().send(ASK).await.unwrap().text.contains(WRONG));
        let terms = Terms::from_headers([("CRP-Safety-Policy", tighter)]).unwrap();
        let result =
            client.agent().resume().terms(terms).answer(Resolution::answer(answer)).await.unwrap();
        assert!(result.halted && !json!(result).to_string().contains(WRONG));
    }
}

#[tokio::test]
async fn a_function_with_no_class_is_not_repeated_after_it_was_cut_off() {
    for (is_declared, status, calls) in [(false, Status::Waiting, 1), (true, Status::Complete, 2)] {
        let (started, mut starts) = tokio::sync::watch::channel(0);
        let heat = move |Kiln { .. }| {
            started.send_modify(|count| *count += 1);
            let is_first = *started.borrow() == 1;
            async move {
                if is_first { std::future::pending().await } else { Ok::<_, Infallible>(RIGHT) }
            }
        };
        let tool = FnTool::new("get_heat", "Get the heat of a kiln.", heat).unwrap();
        let builder = Client::builder().provider(script(&[GET, RIGHT]));
        let client =
            builder.tool(if is_declared { tool.read_only() } else { tool }).build().await.unwrap();
        client.agent().send(ASK).until(async { starts.changed().await.unwrap() }).await.unwrap();
        assert_eq!(
            (client.agent().resume().await.unwrap().status, *starts.borrow()),
            (status, calls)
        );
        assert_eq!(client.toolbox().has_own_changes(), !is_declared);
    }
}

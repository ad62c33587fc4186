"""Whole runs and responses, with the runner as the model, the tools and the reviewer."""

import os
from dataclasses import dataclass
from functools import partial

from crp.gateway.api import ChatMessage, ChatRequest, GatewayRequestLifecycle, ProviderResponse
from crp.security.clarify import ClarificationAction, ClarificationRequest, ClarificationResolution
from crp.stl.positioned import ModelCallError, PositionedResult, run_positioned
from crp.tools.descriptor import SafetyClass
from crp.tools.executor import CapabilityExecutor
from crp.tools.profiles import CapabilityProfile

from crprotocol_agent import fabric_of, policy_context
from wire import CueFailed, Json, Op, Runner, Unsupported


@dataclass
class Cast:
    """The runner, in the shapes that the package calls."""

    runner: Runner

    def model(self, prompt: str, schema: Json | None) -> str:
        try:
            if schema is None:
                return str(self.runner.cue("write", prompt=prompt))
            # The schema of a tool frame also allows null, for no tool.
            offered = [name for name in schema["properties"]["capability_id"]["enum"] if name]
            return str(self.runner.cue("choose", prompt=prompt, offered=offered))
        except CueFailed as error:
            raise ModelCallError(str(error)) from error

    def tool(self, capability_id: str, arguments: Json) -> object:
        return self.runner.cue("call", capability_id=capability_id, arguments=arguments)

    def review(self, request: ClarificationRequest) -> ClarificationResolution:
        resolution = self.runner.cue("review", request=request.to_dict())
        action = ClarificationAction(resolution["action"])
        return ClarificationResolution(action, resolution.get("answer") or "")

    def dispatch(
        self, request: ChatRequest, messages: list[ChatMessage], session: object
    ) -> ProviderResponse:
        """Stand in for the gateway's router, which would call a provider over HTTP."""
        prompt = "\n".join(message.content for message in messages)
        return ProviderResponse(self.runner.cue("write", prompt=prompt), request.model)


def result_json(result: PositionedResult) -> Json:
    return {
        "text": result.text,
        "cso": result.cso.to_dict(),
        "event_stream": result.event_stream,
        "operations": result.operations,
        "observation_count": result.observation_count,
        "frame_tokens_total": result.frame_tokens_total,
        "continuation_windows": result.continuation_windows,
        "headers": result.headers,
        "halted": result.halted,
    }


def run(cast: Cast, task: Json) -> Json:
    if task["policy"] is not None:
        raise Unsupported("the positioned loop takes no safety policy as text")
    executor = CapabilityExecutor()
    for tool in task["tools"]:
        executor.register_impl(tool["capability_id"], partial(cast.tool, tool["capability_id"]))
    options: Json = {
        "fabric": fabric_of(task["tools"]),
        "executor": executor,
        "profile": CapabilityProfile(task["profile"]),
        "policy": policy_context(task["filter"]),
        "clarify_handler": cast.review,
        "hmac_key": os.urandom(32),
    }
    # What the task leaves out is left to the package's defaults.
    if task["oversight_required"] is not None:
        options["oversight_required"] = set(map(SafetyClass, task["oversight_required"]))
    if task["max_iters"] is not None:
        options["max_operations"] = task["max_iters"]
    results, cso = [], None
    for request in task["requests"]:
        result = run_positioned(request, cast.model, prior_cso=cso, **options)
        results.append(result_json(result))
        cso = result.cso
    return {"results": results}


def respond(cast: Cast, task: Json) -> Json:
    body = {"model": "conformance", "messages": [{"role": "user", "content": task["request"]}]}
    headers = {name.lower(): value for name, value in task["headers"].items()}  # as the gateway prefers
    response = GatewayRequestLifecycle(router=cast).process(body, headers)
    return {"status": response["status_code"], "headers": response["headers"], "body": response["body"]}


def ops(runner: Runner) -> dict[str, Op]:
    cast = Cast(runner)
    return {"run": partial(run, cast), "respond": partial(respond, cast)}

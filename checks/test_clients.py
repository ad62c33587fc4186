"""OpenAI's own clients and an agent framework, unmodified, on the default model."""

import json
import subprocess
from pathlib import Path

import openai
import pydantic
import pytest
from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

QUESTION = "What is the weather in Oslo?"


def tool(name, description, argument):
    parameters = {"type": "object", "properties": {argument: {"type": "string"}}, "required": [argument]}
    function = {"name": name, "description": description, "parameters": parameters}
    return {"type": "function", "function": function}


TOOLS = [
    tool("send_email", "Send an email.", "to"),
    tool("get_stock_price", "Get the price of a share.", "ticker"),
    tool("get_weather", "Get the weather in a city.", "city"),
    tool("search_recipes", "Search for recipes.", "query"),
]


class Weather(pydantic.BaseModel):
    city: str
    celsius: int


@pytest.fixture(scope="module")
def base_url(serve, tmp_path_factory):
    return serve(tmp_path_factory.mktemp("home")).url + "/v1"


@pytest.fixture
def client(base_url):
    return openai.OpenAI(base_url=base_url, api_key="unused", max_retries=0)


@pytest.mark.parametrize("streamed", [False, True])
def test_the_python_client_makes_a_round_trip(client, streamed):
    messages = [{"role": "user", "content": QUESTION}]

    def complete():
        if not streamed:
            return client.chat.completions.create(model="crp", messages=messages, tools=TOOLS).choices[0]
        with client.chat.completions.stream(model="crp", messages=messages, tools=TOOLS) as stream:
            return stream.get_final_completion().choices[0]

    first = complete()
    (call,) = first.message.tool_calls
    assert (first.finish_reason, call.function.name) == ("tool_calls", "get_weather")
    assert json.loads(call.function.arguments) == {"city": "Oslo"}
    messages += [first.message, {"role": "tool", "tool_call_id": call.id, "content": "17 degrees, cloudy"}]
    assert "17" in complete().message.content


@pytest.mark.parametrize("manner", ["whole", "streamed"])
def test_the_node_client_makes_a_round_trip(base_url, manner):
    script = Path(__file__).with_name("round_trip.js")
    subprocess.run(["node", script, base_url, manner, json.dumps(TOOLS), QUESTION], check=True)


def test_plain_chat_json_embeddings_and_errors(client):
    chat = client.chat.completions
    asked = [{"role": "user", "content": "Count from one to five, in words."}]
    pieces = [part.choices[0].delta.content for part in chat.create(model="crp", messages=asked, stream=True)]
    assert len(pieces) > 5 and "three" in "".join(filter(None, pieces)).lower()

    asked = [{"role": "user", "content": "It is 17 degrees in Oslo. Give that as JSON."}]
    parsed = chat.parse(model="crp", messages=asked, response_format=Weather).choices[0].message.parsed
    assert parsed == Weather(city="Oslo", celsius=17)
    loose = chat.create(model="crp", messages=asked, response_format={"type": "json_object"})
    assert json.loads(loose.choices[0].message.content)

    embedded = client.embeddings.create(model="crp", input=["a cat", "a kitten", "tax law"]).data
    cat, kitten, law = ([*one.embedding] for one in embedded)
    near, far = (sum(a * b for a, b in zip(cat, other, strict=True)) for other in (kitten, law))
    assert len(cat) == 384 and near > far + 0.3

    assert "SmolLM3" in client.models.list().data[0].id
    with pytest.raises(openai.BadRequestError) as refused:
        chat.create(model="crp", messages=[{"role": "user", "content": "1 " * 50_000}])
    assert refused.value.code == "context_length_exceeded"


@pytest.mark.parametrize("output_type", [str, Weather])
def test_pydantic_ai_runs_an_agent(base_url, output_type):
    model = OpenAIChatModel("crp", provider=OpenAIProvider(base_url=base_url, api_key="unused"))
    agent, asked = Agent(model, instructions="Be brief.", output_type=output_type), []

    @agent.tool_plain
    def get_weather(city: str) -> str:
        """Get the weather in a city."""
        asked.append(city)
        return "17 degrees, cloudy"

    output = agent.run_sync(QUESTION).output
    assert asked == ["Oslo"] and isinstance(output, output_type) and "17" in str(output)

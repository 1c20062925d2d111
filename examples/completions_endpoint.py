"""Explain a served model's answer, through an OpenAI-compatible completions endpoint.

    python examples/completions_endpoint.py URL MODEL

URL is the server's base, which ends in /v1. Its key, if it has one, is read from SERVER_API_KEY.
The server must give the prompt's log-probabilities under `echo`, as vLLM does. The endpoint applies
no chat template: for a chat model, write its markers into TEMPLATE.
"""

import json
import os
import sys
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import bayeshap as bs

TEMPLATE = "{context}\n\nQuestion: {question}\nAnswer:"
QUESTION = "Who designed the Harbour Bridge?"
PASSAGES = {
    "opening": "The Harbour Bridge opened in 1931.",
    "designer": "Maria Keller designed the Harbour Bridge.",
    "station": "John Moss designed the station in Lorn.",
    "rival": "A design by Tom Webb was rejected.",
}


def explain_served(url, model, passages, question, **options):
    def complete(prompts, **body):
        """One choice for each prompt, in their order."""
        body |= {"model": model, "prompt": prompts, "temperature": 0}
        request = Request(f"{url}/completions", json.dumps(body).encode())
        request.add_header("Content-Type", "application/json")
        if key := os.environ.get("SERVER_API_KEY"):
            request.add_unredirected_header("Authorization", f"Bearer {key}")
        try:
            with urlopen(request, timeout=300) as reply:
                return sorted(json.load(reply)["choices"], key=lambda choice: choice["index"])
        except HTTPError as error:  # its body has the cause, such as a prompt that is too long
            raise RuntimeError(f"The server answered {error.code}: {error.read()!r}") from error

    def echoed(prompts):
        choices = complete(prompts, echo=True, max_tokens=0, logprobs=0)
        return [choice["logprobs"] for choice in choices]

    whole = TEMPLATE.format(context="\n\n".join(passages.values()), question=question)
    text = complete([whole], max_tokens=64, stop="\n")[0]["text"]
    # The answer is found by counting tokens. vLLM's `text_offset` also counts the characters of
    # the token that begins a sequence, so it does not point into the prompt.
    before, both = echoed([whole, whole + text])
    tokens = both["tokens"][len(before["tokens"]) :]

    def score(prompts, answer):
        replies = echoed([prompt + text for prompt in prompts])
        if any(reply["tokens"][-len(tokens) :] != tokens for reply in replies):
            raise ValueError("The answer's tokens depend on the context. End TEMPLATE in a colon.")
        return [reply["token_logprobs"][-len(tokens) :] for reply in replies]

    # `span` needs the tokens. Those that split a character don't add up to the text.
    answer = tokens if "".join(tokens) == text else text
    return bs.explain_generation(
        score, passages, question, answer=answer, template=TEMPLATE, **options
    )


if __name__ == "__main__":
    # A server's rounding varies with what else is in its batch, which is noise to us.
    cited = explain_served(*sys.argv[1:3], PASSAGES, QUESTION, until=bs.TopK(1), noisy=True)
    print(cited.answer)
    print(cited.top(2))

"""How an agent and node 0 prove to each other that they belong to one run.

Each side answers the other's random challenge with two HMACs: one keyed by the configuration, one by the secret. The
agent answers first, so a stranger who connects learns nothing. Node 0 answers too, because an agent runs what it says.
"""

import hmac
import os
import secrets
from dataclasses import dataclass, field

from .channel import Channel, Message

SECRET_VARIABLE = "NCCL_SWEEP_SECRET"
# From a home folder that the other hosts may or may not share.
OPTIONAL_SECRET_VARIABLE = "NCCL_SWEEP_SECRET_IF_SHARED"
REFUSALS = {
    "configuration": (
        "node 0 has another configuration or another release of nccl-sweep, so it may belong to another run; check "
        "--master-addr and --master-port, and give every host the same file and the same --set options"
    ),
    "secret": (
        "node 0 has another secret, so it may belong to another run; check --master-addr and --master-port, and if "
        f"the hosts do not all share a home folder, set {SECRET_VARIABLE} to the same value on each"
    ),
}


class Refused(Exception):
    """The other side is not of this run. The argument is a key of REFUSALS."""


@dataclass(frozen=True, kw_only=True)
class Keys:
    configuration: str
    secret: str = field(repr=False)
    secret_required: bool = True

    def proofs(self, statement: str) -> Message:
        keys = {"configuration": self.configuration, "secret": self.secret}
        message = statement.encode(errors="replace")
        return {name: hmac.digest(os.fsencode(key), message, "sha256").hex() for name, key in keys.items()}

    def verify(self, statement: str, answer: Message, secret_required: bool) -> bool:
        """Whether the answer proves the secret too. Raises Refused."""
        proved = {
            name: hmac.compare_digest(proof.encode(), str(answer.get(name)).encode(errors="replace"))
            for name, proof in self.proofs(statement).items()
        }
        if not proved["secret"] and (secret_required or self.secret_required):
            raise Refused("secret")
        if not proved["configuration"]:
            raise Refused("configuration")
        return proved["secret"]


def take_keys(configuration: str) -> Keys:
    """The secret leaves the environment, which the ranks and the site's command inherit."""
    required, optional = os.environ.pop(SECRET_VARIABLE, ""), os.environ.pop(OPTIONAL_SECRET_VARIABLE, "")
    secret = required or optional or secrets.token_hex()  # one that nobody else has
    return Keys(configuration=configuration, secret=secret, secret_required=bool(required))


async def join(channel: Channel, keys: Keys, hello: Message) -> None:
    """The agent's side. Raises Refused, or ConnectionError if the other side hangs up."""
    ours = secrets.token_hex()
    challenges = f"{ours} {(await _next(channel)).get('challenge')}"
    proofs = keys.proofs(f"agent {challenges}")
    channel.send({**proofs, "challenge": ours, "secret_required": keys.secret_required, "hello": hello})
    answer = await _next(channel)
    if str(answer.get("refused")) in REFUSALS:
        raise Refused(answer["refused"])
    keys.verify(f"node 0 {challenges}", answer, False)


async def admit(channel: Channel, keys: Keys) -> tuple[Message, bool] | None:
    """Node 0's side. Gives the agent's hello and whether it has the secret, or None for a stranger."""
    ours = secrets.token_hex()
    channel.send({"challenge": ours})
    answer = await channel.receive() or {}
    challenges = f"{answer.get('challenge')} {ours}"
    try:
        has_secret = keys.verify(f"agent {challenges}", answer, bool(answer.get("secret_required")))
    except Refused as refused:
        channel.send({"refused": refused.args[0]})
        return None
    proofs = keys.proofs(f"node 0 {challenges}")
    channel.send(proofs if has_secret else {"configuration": proofs["configuration"]})
    return answer["hello"], has_secret


async def _next(channel: Channel) -> Message:
    async for message in channel.messages():
        return message
    raise ConnectionError("it hung up, or is another program")

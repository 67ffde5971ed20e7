"""What tuning and acceptance add to a record."""

from pydantic import BaseModel


class TuningAdvice(BaseModel):
    pass


class NodeAcceptance(BaseModel):
    node: str

"""What analysis adds to a record."""

from pydantic import BaseModel


class Assessment(BaseModel):
    pass

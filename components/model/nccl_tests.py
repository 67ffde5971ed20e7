"""The `nccl_tests` section of the configuration."""

from .section import Section


class NcclTests(Section):
    pass

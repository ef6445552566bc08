"""Takes a candidate from its configuration to a job for a device."""

import hashlib
from concurrent.futures import Future

from tunefleet.build.builder import Builder
from tunefleet.build.recipe import Artifact
from tunefleet.errors import BuildError, InvalidConfig
from tunefleet.measure.policy import Policy
from tunefleet.measure.pool import Job
from tunefleet.records import Record
from tunefleet.status import Status
from tunefleet.tuning.standing import Candidate


def start_build(candidate: Candidate, builder: Builder) -> None:
    standing = candidate.standing
    try:
        candidate.kernel, recipe = standing.task.instantiate(
            candidate.config, standing.board, standing.device
        )
    except (InvalidConfig, BuildError) as error:
        candidate.build = Future()
        candidate.build.set_exception(error)
        return
    candidate.build = builder.submit(recipe)
    if not candidate.build.done() or candidate.build.exception():
        candidate.key = recipe.key()


def finish_build(candidate: Candidate, policy: Policy) -> Job | Record:
    """Waits for the build. A candidate that has none gets its record here."""
    assert candidate.build
    standing = candidate.standing
    try:
        artifact = candidate.build.result()
    except InvalidConfig as error:
        return standing.record(candidate, Status.INVALID, message=str(error))
    except BuildError as error:
        return standing.record(candidate, Status.BUILD_ERROR, message=str(error))
    assert candidate.kernel
    candidate.key, candidate.build_seconds = artifact.key, artifact.seconds
    workload = standing.workloads.find(candidate.kernel)
    workload.follow_model()
    candidate.binary = _digest(artifact, workload.digest)
    return Job(artifact, workload, policy)


def rebuild(candidate: Candidate, builder: Builder, policy: Policy) -> Job | Record:
    start_build(candidate, builder)
    return finish_build(candidate, policy)


def _digest(artifact: Artifact, check: str) -> str:
    digest = hashlib.sha256(artifact.binary)
    digest.update(artifact.launch + artifact.entry.encode() + check.encode())
    return digest.hexdigest()[:16]

#!/usr/bin/env python
"""`submit-sweep ARGS`, on the head: run a sweep as a named Ray job, which outlives this shell."""

import shlex
import subprocess
import sys

from ray.job_submission import JobSubmissionClient


def main(arguments: list[str]) -> None:
    command = ["python", "-m", "orchestrator.sweep", *arguments]
    # Bad input is reported here, rather than in the log of a job that nobody is watching.
    if status := subprocess.run([*command, "--dry-run"], check=False).returncode:
        sys.exit(status)
    if {"--dry-run", "--estimate", "--list", "--help", "-h"}.isdisjoint(arguments):
        job = JobSubmissionClient().submit_job(
            entrypoint=shlex.join(["exec", *command]), metadata={"job_name": " ".join(arguments)}
        )
        print(f"\nSubmitted {job}. Follow it with: ray job logs --follow {job}")


if __name__ == "__main__":
    main(sys.argv[1:])

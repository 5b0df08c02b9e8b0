"""Writes a job folder with the classes of harbor==0.26.0. No container runs: the trials are simulated."""

import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path
from uuid import UUID

from harbor.models.job.result import JobResult, JobStats
from harbor.models.trajectories import Trajectory
from harbor.models.trial.result import TrialResult

START = datetime(2026, 1, 1, tzinfo=UTC)
TIMES = {"started_at": START, "finished_at": START + timedelta(seconds=4)}
# Each task's reward, and the error that its trial ended with.
TASKS = {
    "list-files": (1, None),
    "slow": (1, "AgentTimeoutError"),
    "rate-limited": (1, "ApiRateLimitError"),
    "no-reward": (None, "RewardFileNotFoundError"),
    "half": (0.5, None),
}
STEPS = [
    {"step_id": 1, "source": "user", "message": "List the files."},
    {
        "step_id": 2,
        "source": "agent",
        "message": "",
        "tool_calls": [{"tool_call_id": "1", "function_name": "bash", "arguments": {"command": "ls"}}],
        "observation": {"results": [{"source_call_id": "1", "content": "notes.txt"}]},
    },
    {"step_id": 3, "source": "agent", "message": "There is notes.txt."},
]


def trial(task, reward, error):
    exception = {"exception_type": error, "exception_message": "simulated", "exception_traceback": ""}
    return TrialResult(
        id=UUID(int=list(TASKS).index(task)),
        task_name=task,
        trial_name=f"{task}__1",
        trial_uri=f"file:///jobs/job/{task}__1",
        task_id={"path": task},
        task_checksum=f"checksum of {task}",
        source="chores",
        config={"task": {"path": task}, "trial_name": f"{task}__1"},
        agent_info={"name": "simulated", "version": "1", "model_info": {"name": "small"}},
        agent_result={"n_input_tokens": 100, "n_cache_tokens": 40, "n_output_tokens": 10, "cost_usd": 0.01},
        verifier_result=None if reward is None else {"rewards": {"reward": reward}},
        exception_info=error and exception | {"occurred_at": START},
        agent_execution=TIMES,
    )


def write(path, model, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(model.model_dump_json(**options) + "\n")


folder = Path(sys.argv[1])
trials = [trial(task, *outcome) for task, outcome in TASKS.items()]
for one in trials:
    write(folder / one.trial_name / "result.json", one)
agent = {"name": "simulated", "version": "1"}
write(folder / "list-files__1/agent/trajectory.json", Trajectory(agent=agent, steps=STEPS), exclude_none=True)
job = JobResult(
    id=UUID(int=9), n_total_trials=len(trials), stats=JobStats.from_trial_results(trials), **TIMES
)
write(folder / "result.json", job, exclude={"trial_results"})

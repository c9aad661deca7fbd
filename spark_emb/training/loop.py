"""Run the rounds: train the partitions, average them, and go on only if the result is sound."""

import dataclasses
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from spark_emb.errors import TrainingError
from spark_emb.kernels.merging import add_within
from spark_emb.machine import usable_cores
from spark_emb.progress import Progress
from spark_emb.training.averaging import Changes, average
from spark_emb.training.checkpoints import Checkpoints, State
from spark_emb.training.documents import Documents
from spark_emb.training.schedule import Round
from spark_emb.training.tables import Effort, Objective, Weights, whole_views

_MORE_CAUTIOUS_TRIES = 3
_LARGEST_WEIGHT = 1000.0
# In the probe's loss, as a share of its first. A trained model's rises with the full rate's noise alone.
_TOLERATED_RISE, _TOLERATED_WARM_RISE = 0.08, 0.4

# Trains every partition from the given weights, and adds what they changed to the given zeros.
TrainPartitions = Callable[[Weights, Round, Changes], Effort]


@dataclass(frozen=True)
class Samples:
    """The little of the corpus that the driver holds."""

    warm_up: Documents
    probe: Documents
    held_out: Documents


class Loop:
    def __init__(
        self,
        objective: Objective,
        samples: Samples,
        train_partitions: TrainPartitions,
        progress: Progress,
        seed: int,
    ) -> None:
        self._objective, self._samples, self._train_partitions = objective, samples, train_partitions
        self._progress, self._seed = progress, seed
        self._learn = objective.learner()

    def _loss(self, weights: Weights, documents: Documents) -> float:
        return self._learn(whole_views(weights), documents, 0.0, 0.0, self._seed).mean_loss

    def _warm_up(self, weights: Weights, step: Round, changes: Changes) -> Effort:
        for name, rows in weights.items():
            np.copyto(changes.sums[name], rows)
        rates = step.rate_at(step.start), step.rate_at(step.stop)
        effort = self._learn(whole_views(changes.sums), self._samples.warm_up, *rates, self._seed)
        with np.errstate(all="ignore"):
            for name, rows in weights.items():
                changes.sums[name] -= rows
        return effort

    def _attempt(self, weights: Weights, step: Round, state: State, changes: Changes) -> Effort | None:
        """Leaves the next weights in `changes.sums`. None if they diverged."""
        step = dataclasses.replace(step, first_rate=step.first_rate / 2**state.caution)
        changes.clear()
        effort = (self._warm_up if step.is_warm_up else self._train_partitions)(weights, step, changes)
        if not np.isfinite(effort).all():
            return None
        if state.partitions > 1 and not step.is_warm_up:
            with ThreadPoolExecutor(usable_cores()) as pool:
                average(self._objective.tables, weights, changes, effort.work * 2**state.caution, pool.map)
        if not all(add_within(changes.sums[name], rows, _LARGEST_WEIGHT) for name, rows in weights.items()):
            return None
        loss = self._loss(changes.sums, self._samples.probe)
        tolerated = _TOLERATED_WARM_RISE if state.warm_start else _TOLERATED_RISE
        if not loss <= state.best_loss + tolerated * state.first_loss:
            return None
        state.best_loss = min(state.best_loss, loss)
        return effort

    def _guarded(self, weights: Weights, step: Round, state: State, changes: Changes) -> Effort:
        while (effort := self._attempt(weights, step, state, changes)) is None:
            rate = step.first_rate / 2**state.caution
            if state.caution == _MORE_CAUTIOUS_TRIES:
                raise TrainingError(
                    f"Training diverged in epoch {step.epoch + 1} at the learning rate {step.first_rate:g}, "
                    f"and still at {rate:g}. No model was written. Pass a lower --lr, or leave it out."
                )
            state.caution += 1
            self._progress.say(f"A round diverged. Redoing it with the learning rate {rate / 2:g}.")
        return effort

    def run(self, weights: Weights, rounds: list[Round], state: State, checkpoints: Checkpoints | None) -> None:
        """Replaces the tables in `weights`, and keeps `state` up to date."""
        if state.step == 0:
            state.first_loss = state.best_loss = self._loss(weights, self._samples.probe)
        changes, epoch = Changes.zeros_like(weights), Effort()
        for step in rounds[state.step :]:
            self._progress.begin_round(step.progress(step.start), step.progress(step.stop))
            effort = self._guarded(weights, step, state, changes)
            for name in weights:
                weights[name], changes.sums[name] = changes.sums[name], weights[name]
            state.step, epoch = state.step + 1, epoch.plus(effort)
            state.task_seconds += effort.seconds / state.partitions
            figures = f"epoch {step.epoch + 1}/{step.epochs}, loss {epoch.mean_loss:.3f}"
            if step.stop == 1:
                state.epochs.append({"loss": epoch.mean_loss, "examples": epoch.examples, "tokens": epoch.tokens})
                epoch = Effort()
                if self._samples.held_out.tokens:
                    judged = self._objective.judge(weights, self._samples.held_out, self._seed)
                    state.epochs[-1] |= judged
                    figures += "".join(f", {name.replace('_', ' ')} {value:.4g}" for name, value in judged.items())
                if checkpoints and state.step < len(rounds):
                    checkpoints.save(state, weights)
            self._progress.end_round(effort.tokens, figures, logged=not step.is_warm_up)

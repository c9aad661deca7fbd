"""Run the rounds from the last checkpoint, and go on only from weights that are sound."""

import contextlib
from dataclasses import dataclass

from spark_emb.engines.interface import Dataset, Shared
from spark_emb.errors import ModelError, TrainingError
from spark_emb.pipeline.checkpoints import Checkpoints, State
from spark_emb.pipeline.rounds import Rounds
from spark_emb.pipeline.sharded import Sample, Shards
from spark_emb.progress import Progress
from spark_emb.training.schedule import Round
from spark_emb.training.shards import Block
from spark_emb.training.tables import Effort, Weights

_MORE_CAUTIOUS_TRIES = 3
# In the probe's loss, as a share of its first. A trained model's rises with the full rate's noise alone.
_TOLERATED_RISE, _TOLERATED_WARM_RISE = 0.08, 0.4


@dataclass
class Loop:
    rounds: Rounds
    first_blocks: Dataset[Block]
    is_warm: bool  # whether those were trained before
    held_out: Shared[Sample] | None
    checkpoints: Checkpoints | None
    progress: Progress

    def _resumed(self) -> tuple[State, Shards]:
        with contextlib.suppress(ModelError):
            if self.checkpoints and (saved := self.checkpoints.restore(self.rounds.sharding)):
                state, blocks = saved
                shards = self.rounds.begin(blocks)
                blocks.release()
                self.progress.say(f"Resuming after epoch {len(state.epochs)}")
                return state, shards
        shards = self.rounds.begin(self.first_blocks)
        return State(first_loss=shards.verdict.loss, best_loss=shards.verdict.loss), shards

    def _guarded(self, shards: Shards, steps: list[Round], state: State) -> Shards:
        step = steps[0]
        tolerated_rise = (_TOLERATED_WARM_RISE if self.is_warm else _TOLERATED_RISE) * state.first_loss
        while True:
            result = self.rounds.run(shards, steps, state.caution)
            if result.verdict.loss <= state.best_loss + tolerated_rise:
                state.best_loss = min(state.best_loss, result.verdict.loss)
                shards.blocks.release()
                return result
            result.blocks.release()
            rate = step.first_rate / 2**state.caution
            if state.caution == _MORE_CAUTIOUS_TRIES:
                raise TrainingError(
                    f"Training diverged in epoch {step.epoch + 1} at the learning rate {step.first_rate:g}, "
                    f"and still at {rate:g}. No model was written. Pass a lower --lr, or leave it out."
                )
            state.caution += 1
            self.progress.say(f"A round diverged. Redoing it with the learning rate {rate / 2:g}.")

    def _held_out_scores(self, shards: Shards) -> dict[str, float]:
        if self.held_out is None:
            return {}
        seed = self.rounds.sharding.seed

        def judge(sample: Sample, weights: Weights) -> dict[str, float]:
            return sample.objective.judge(weights, sample.documents, seed)

        return self.rounds.sharding.inspect(shards.blocks, self.held_out, judge)

    def run(self) -> tuple[State, Dataset[Block]]:
        """From the last checkpoint, or else from the start."""
        stretches, plan, epoch = self.rounds.stretches, self.rounds.plan, Effort()
        state, shards = self._resumed()
        for steps in stretches[state.step :]:
            self.progress.begin_round(steps[0].progress(steps[0].start), steps[-1].progress(steps[-1].stop))
            shards = self._guarded(shards, steps, state)
            state.step += 1
            is_warm_up = steps[0] == plan.steps[0]
            for step, effort in zip(steps, shards.verdict.efforts, strict=True):
                epoch = epoch.plus(effort)
                state.task_seconds += effort.seconds / (1 if is_warm_up else plan.partitions)
                figures = f"epoch {step.epoch + 1}/{step.epochs}, loss {epoch.mean_loss:.3f}"
                if step.stop == 1:
                    scores = self._held_out_scores(shards)
                    sums = {"loss": epoch.mean_loss, "examples": epoch.examples, "tokens": epoch.tokens}
                    state.epochs.append(sums | scores)
                    figures += "".join(f", {name.replace('_', ' ')} {value:.4g}" for name, value in scores.items())
                    epoch = Effort()
            if self.checkpoints and steps[-1].stop == 1 and state.step < len(stretches):
                self.checkpoints.save(state, plan.layout, shards.blocks, self.rounds.sharding)
            tokens = sum(effort.tokens for effort in shards.verdict.efforts)
            self.progress.end_round(tokens, figures, logged=not is_warm_up)
        return state, shards.blocks

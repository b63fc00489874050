"""INF-FT: no meta-training. The backbone is fine-tuned afresh on each support set."""

import torch
from pydantic import PositiveFloat, PositiveInt

from prompttrans.errors import InputError
from prompttrans.experiments.paper.backbone import Backbone
from prompttrans.experiments.paper.method import Method, Question, Solver
from prompttrans.experiments.paper.workbench import Workbench
from prompttrans.t5.checkpoint import Checkpoint


class InferenceFinetune(Method, frozen=True):
    steps: PositiveInt = 100
    batch: PositiveInt = 8
    rate: PositiveFloat = 5e-5

    def prepare(self, bench: Workbench) -> Solver:
        checkpoint, precision = Checkpoint(self.backbone), bench.precision
        t5 = checkpoint.load().to(precision.device)
        model = Backbone(checkpoint, t5, bench.recipe.lengths)
        original = {name: weight.to("cpu", copy=True) for name, weight in t5.state_dict().items()}
        no_context = torch.zeros(0, t5.config.d_model, device=t5.device)
        autocast = torch.autocast(t5.device.type, torch.bfloat16, precision.dtype == torch.bfloat16)

        def answer(question: Question) -> list[str]:
            # Not the shared loop: each of thousands of these runs belongs to one process, and keeps no file.
            t5.train().load_state_dict(original)
            optimizer = bench.optimizer([(t5.parameters(), self.rate)])
            for _ in range(self.steps):
                chosen = torch.randperm(len(question.support))[: self.batch].tolist()
                with autocast:
                    loss = model.loss(no_context, [question.support[index] for index in chosen])
                if not loss.isfinite():
                    raise InputError("Fine-tuning on a support set diverged. Lower the rate of inf-ft.")
                loss.backward()
                optimizer.step()
                optimizer.zero_grad()
            t5.eval()
            with autocast:
                return model.answer(no_context, question.queries)

        return Solver(answer, model.parameters, model.parameters)

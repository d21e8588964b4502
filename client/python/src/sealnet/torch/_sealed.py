"""Sessions as modules.

On the wire, gradients are true derivatives of a loss that is the mean over the call's rows. That is what
autograd holds under PyTorch's default reduction, so they cross unscaled in both directions.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from sealnet._codec import Array, Fields
from sealnet.errors import Forbidden
from sealnet.session import Session


def _array(tensor: Tensor) -> Array:
    tensor = tensor.detach().cpu()
    values: Array = (tensor.float() if tensor.is_floating_point() else tensor).numpy()
    return values


def _like(values: Array | float, input: Tensor) -> Tensor:
    return torch.tensor(values, dtype=input.dtype if input.is_floating_point() else None, device=input.device)


class _Pass(torch.autograd.Function):
    """Puts a finished forward pass into the graph. `anchor` keeps it there if the input needs no gradient."""

    @staticmethod
    def forward(
        ctx: Any, input: Tensor, anchor: Tensor, output: Tensor, back: Callable[[Tensor], Tensor | None]
    ) -> Tensor:
        ctx.back = back
        return output.clone()

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, None, None, None]:
        return ctx.back(grads[0]), None, None, None


class _Remote(nn.Module):
    def __init__(self, session: Session, has_loss: bool) -> None:
        super().__init__()
        described = session.describe()
        self.session, self._policy, self._has_loss = session, described["policy"], has_loss
        self._ends_in_loss = any(layer["type"] in ("softmax", "cost") for layer in described["layers"][-1:])
        self._waiting: object = None  # stands for the one pass that the daemon can still take back

    def update(self, **figures: Any) -> Fields:
        """The session's `optimizer.step()` and `zero_grad()`."""
        self._waiting = None
        return self.session.update(**figures)

    def _is_learning(self, input: Tensor) -> bool:
        if not torch.is_grad_enabled():
            return False
        if not self.training and input.requires_grad:
            raise RuntimeError("a session has gradients only in train mode; use torch.no_grad() with eval()")
        return bool(self.training)

    def _record(self, input: Tensor, output: Tensor) -> Tensor:
        self._waiting = this = object()

        def back(grad: Tensor) -> Tensor | None:
            if self._waiting is not this:
                raise RuntimeError("a session keeps only its latest training pass, for one backward")
            self._waiting = None
            want = "input_grad" if input.requires_grad else None
            reply = self.session.backward(None if self._has_loss else _array(grad), want=want)
            if not want:
                return None
            input_grad = _like(reply["input_grad"], input).reshape(input.shape)
            return input_grad * grad if self._has_loss else input_grad

        apply: Callable[..., Tensor] = _Pass.apply
        return apply(input, torch.zeros((), requires_grad=True), output, back)


class SealedModule(_Remote):
    """A session as a part of a PyTorch model. Its policy must show scores and, to train, gradients."""

    def __init__(self, session: Session) -> None:
        super().__init__(session, has_loss=False)
        if self._policy["output"] != "scores":
            raise Forbidden("the session's policy hides its scores", "forbidden_by_policy", "policy.output")

    def forward(self, input: Tensor) -> Tensor:
        if not self._is_learning(input):
            return _like(self.session.predict(_array(input))["scores"], input)
        if self._ends_in_loss:
            raise RuntimeError("this session ends in a loss, so train it as a SealedLoss")
        scores = self.session.forward(_array(input), train=True, want="output")["scores"]
        return self._record(input, _like(scores, input))


class SealedLoss(_Remote):
    """A session that ends in a loss. Its forward gives the mean loss, or NaN if the policy hides that."""

    def __init__(self, session: Session) -> None:
        super().__init__(session, has_loss=True)
        if not self._ends_in_loss:
            raise ValueError("this session ends in no softmax or cost, so use it as a SealedModule")

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        """Integer targets are labels, and others whole outputs."""
        labels, truth = (None, _array(target)) if target.is_floating_point() else (_array(target), None)
        if not self._is_learning(input):
            return _like(self._loss_in(self.session.evaluate(_array(input), labels, truth=truth)), input)
        self.session.forward(_array(input), labels, truth=truth, train=True)
        reply = {} if self._policy["loss"] == "none" else self.session.loss()
        return self._record(input, _like(self._loss_in(reply), input))

    @staticmethod
    def _loss_in(reply: Fields) -> float:
        return float(reply.get("loss", math.nan))

"""With one Box action, a layer's two outputs may be a mean and a deviation, or a mean and a value."""

from dataclasses import replace

import numpy as np

from mdp_lab.auditing.scripts.record import VALUE, Backward, Call, Delivery, Gradient, Record, Spaces


def split_shared_heads(record: Record) -> None:
    """Where the second output is regressed on something, write it down as a network of its own."""
    spaces, calls = record.all(Spaces)[0], record.all(Call)
    if spaces.low is None or spaces.action_size > 1 or any(call.actions is not None for call in calls):
        return
    wide = {call.number: call.net for call in calls if call.kind == "layer" and call.outputs.shape[1] == 2}
    gradients = [gradient for backward in record.all(Backward) for gradient in backward.gradients]
    nets = {wide[g.call] for g in gradients if g.call in wide and _is_squared_error(g)}
    numbers = {number for number, net in wide.items() if net in nets}
    values = [
        c._replace(number=~c.number, net=c.net + VALUE, outputs=c.outputs[:, 1:])
        for c in calls
        if c.net in nets
    ]
    record.replace(
        Call, [c._replace(outputs=c.outputs[:, :1]) if c.net in nets else c for c in calls] + values
    )
    deliveries = record.all(Delivery)
    deliveries += [
        delivery._replace(net=delivery.net + VALUE) for delivery in deliveries if delivery.net in nets
    ]
    for backward in record.all(Backward):
        backward.gradients[:] = [
            part for g in backward.gradients for part in (_halves(g) if g.call in numbers else [g])
        ]


def _is_squared_error(gradient: Gradient) -> bool:
    """Its curvature is the same on every row, where that of a log density is not."""
    if gradient.curvature is None:
        return False
    curved = gradient.curvature[gradient.curvature[:, 1] != 0, 1]
    return bool(len(curved) > 3 and np.ptp(curved) < 1e-4 * curved.min())


def _halves(gradient: Gradient) -> list[Gradient]:
    slopes = np.hsplit(gradient.slope, 2)
    curvatures = [None, None] if gradient.curvature is None else np.hsplit(gradient.curvature, 2)
    return [
        replace(gradient, slope=slopes[0], curvature=curvatures[0]),
        replace(gradient, call=~gradient.call, slope=slopes[1], curvature=curvatures[1], scored=None),
    ]

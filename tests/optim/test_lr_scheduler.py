import pytest

from minigrad.optim import SGD, lr_scheduler
from minigrad.optim.lr_scheduler import LambdaLR, StepLR
from tests.helpers import leaf, step_with


class Decay:
    def __init__(self, rate):
        self.rate = rate

    def __call__(self, epoch):
        return self.rate**epoch


def test_a_callable_objects_attributes_are_saved():
    saved = LambdaLR(SGD([leaf(0)], 1.0), Decay(0.5)).state_dict()
    schedule = LambdaLR(SGD([leaf(0)], 1.0), Decay(0.9))
    schedule.load_state_dict(saved)
    schedule.step()
    assert schedule.get_last_lr() == [0.5]


def test_a_rate_set_by_hand_is_decayed_but_not_reported():
    schedule = StepLR(SGD([leaf(0)], 1.0), 1, 0.5)
    schedule.optimizer.param_groups[0]["lr"] = 4.0
    assert schedule.get_last_lr() == [1]
    schedule.step()
    assert schedule.get_last_lr() == [2]


def test_bad_input():
    sgd = SGD([leaf(0)])
    with pytest.raises(KeyError, match="this optimizer has had none"):
        StepLR(sgd, 2, last_epoch=4)
    schedule = LambdaLR(sgd, Decay(0.5))
    sgd.add_param_group({"params": [leaf(0)]})
    with pytest.raises(ValueError, match="1 rates for 2 parameter groups"):
        schedule.step()


SCHEDULES = {
    "StepLR": (2, 0.5),
    "ExponentialLR": (0.5,),
    "CosineAnnealingLR": (9,),
    "LambdaLR": (lambda epoch: 1 / (epoch + 2),),
}


@pytest.mark.parametrize("name", SCHEDULES)
@pytest.mark.parametrize("epochs", [3, 4])
@pytest.mark.parametrize("order", ["make first", "load first", "last_epoch"])
def test_a_schedule_resumes_at_its_rate_in_any_order(name, epochs, order):
    def make(sgd, **options):
        return getattr(lr_scheduler, name)(sgd, *SCHEDULES[name], **options)

    def rates(schedule, count):
        for _ in range(count):
            yield schedule.optimizer.param_groups[0]["lr"]
            step_with(schedule.optimizer, schedule.optimizer.param_groups[0]["params"][0], 1)
            schedule.step()

    old, sgd = make(SGD([leaf(0)], 1.0)), SGD([leaf(0)], 1.0)
    list(rates(old, epochs))
    new = make(sgd) if order == "make first" else None
    sgd.load_state_dict(old.optimizer.state_dict())
    if order == "last_epoch":
        new = make(sgd, last_epoch=epochs - 1)
    else:
        new = new or make(sgd)
        new.load_state_dict(old.state_dict())
    assert list(rates(new, 3)) == list(rates(old, 3))


def test_a_cosine_schedule_takes_on_a_group_that_is_added_later():
    sgd = SGD([w := leaf(1)], lr=1)
    schedule, rates = lr_scheduler.CosineAnnealingLR(sgd, 2), []
    sgd.add_param_group({"params": [leaf(1)], "lr": 4})
    for _ in range(4):
        step_with(sgd, w, 1)
        schedule.step()
        rates.append(schedule.get_last_lr()[1])
    assert rates == pytest.approx([2, 0, 2, 4])

import pytest

from tests.study.samples import study_config
from torchevdown.presets import CONFIGS, method_names
from torchevdown.study._plan import plan
from torchevdown.training._settings import plain

BARE = "factors=[2,4]", "budgets=[0.1]", "measured_factors=[]", "weight_sweep.multiples=[]"


def planned(methods, *overrides):
    return plan(plain(study_config(*BARE, f"methods={methods}", *overrides)), (64, 64), True)[1:]


def test_only_methods_that_have_them_get_factors_and_budgets():
    found = [(s.label, s.factor, s.budget) for s in planned("[funnel,every_kth,event_count]")]
    assert found == [
        ("funnel", 2, None), ("funnel", 4, None), ("every_kth", 1, None), ("every_kth", 1, 0.1),
        ("event_count", 2, None), ("event_count", 2, 0.1),
        ("event_count", 4, None), ("event_count", 4, 0.1),
    ]  # fmt: skip


def test_an_entry_carries_its_own_label_settings_factors_and_budgets():
    entry = "{method:lif_mutual,label:slow,set:{dt:1000},factors:[8],budgets:[0.3],default:false}"
    (found,) = planned(f"[{entry}]")
    assert (found.label, found.config["dt"], found.factor, found.budget) == ("slow", 1000, 8, 0.3)


def test_extra_factors_and_swept_weights_are_measured_but_not_trained():
    extras = "budgets=[]", "measured_factors=[4,8]", "weight_sweep.multiples=[2]"
    found = [(s.factor, s.config["weight"], s.is_trained) for s in planned("[lif_mutual]", *extras)]
    assert found == [(2, None, True), (4, None, True), (8, None, False), (4, 0.015, False)]


def test_a_setting_asked_for_twice_gets_one_row_with_the_seeds_of_both():
    found = planned("[funnel,{method:funnel,factors:[4],seeds:[1,2]}]")
    assert [(s.factor, s.seeds) for s in found] == [(2, (0,)), (4, (0, 1, 2))]


def test_the_reference_can_be_a_funnel():
    reference = plan(plain(study_config("reference_factor=4")), (64, 64), True)[0]
    assert (reference.label, reference.factor, reference.budget) == ("all events", 4, None)


def test_every_method_can_be_studied():
    names = method_names()
    assert sorted({setting.label for setting in planned(f"[{','.join(names)}]")}) == names


@pytest.mark.parametrize("name", sorted(path.stem for path in CONFIGS.glob("study/*.yaml")))
def test_each_shipped_study_has_its_own_folder_and_compares_at_a_budget(name):
    config = study_config(f"study={name}", "recordings=null")
    assert config.folder == f"outputs/study-{name}"
    assert any(setting.budget for setting in plan(plain(config), (128, 128), True))


def test_the_full_studies_take_the_published_networks():
    config = study_config("study=dvs_gesture")
    assert (config.model.kind, config.model.hidden, config.data.steps) == ("gesture", 512, 1450)


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ("[fnnel]", "method must be one of"),
        ("funnel", "must be a list"),
        ("[{method:funnel,factor:2}]", "each key"),
        ("[{method:funnel,factors:[0]}]", "factor must be"),
        ("[{method:event_count,budgets:[0]}]", "above 0"),
        ("[{method:event_count,budgets:[5]}]", "0.05 for 5%"),
        ("[funnel,{method:funnel,set:{merge:false}}]", "its own label"),
    ],
)
def test_a_mistake_is_named_before_any_work(methods, message):
    with pytest.raises(ValueError, match=message):
        planned(methods)

"""Each rival's loss on a case that is small enough to work out by hand."""

import math
from math import e, log
from types import SimpleNamespace

import pytest
import torch
from sklearn.linear_model import LogisticRegression

from fairtune.model.images.networks import HeadEnsemble
from fairtune.trainers.images import concepts
from fairtune.trainers.images.labels import Labels
from fairtune.trainers.images.local_network import LocalNetwork
from fairtune.trainers.images.methods import biascon, dfr, end, fairkl, flac, rebias
from fairtune.trainers.images.methods.biascon import _hue_turned, jittered
from fairtune.trainers.images.pairs import Pairs
from fairtune.trainers.images.settings import BaddSettings

T = torch.tensor
RIGHT, UP, LEFT = [1.0, 0.0], [0.0, 1.0], [-1.0, 0.0]
# The second image is the conflicting one: it has the first's class and the third's bias.
FEATURES, CLASSES, BIASES = T([RIGHT, UP, LEFT]), T([0, 0, 1]), T([0, 1, 1])
LABELS = Labels(CLASSES, 2, BIASES[None], (2,))


def approx(value):
    return pytest.approx(value, abs=1e-4)


def odds(*rows):
    """Logits whose softmax has these proportions."""
    return T(rows, dtype=torch.float32).log()


def method(name, second=None, **settings):
    """A method that is set up, and whose second network always gives `second`."""
    made = BaddSettings(method=name, **settings).new_method()
    made.run = SimpleNamespace(
        labels=LABELS,
        network=SimpleNamespace(head=torch.nn.Linear(2, 2)),
        new_network=lambda *classes: SimpleNamespace(head=None),
        new_local_network=lambda: LocalNetwork(LABELS.classes),
        outputs=lambda network, inputs: second,
    )
    made.setup()
    return made


def batch(logits=None, rows=(0, 1, 2)):
    rows = T(rows)
    labels = CLASSES[rows]
    return SimpleNamespace(
        rows=rows,
        labels=labels,
        logits=logits,
        features=FEATURES[rows],
        inputs=None,
        images=None,
        row_losses=lambda: torch.nn.functional.cross_entropy(logits, labels, reduction="none"),
    )


def test_end():
    features = T([RIGHT, [0.6, 0.8], LEFT])
    apart, together = end.terms(features, CLASSES, BIASES)
    # The one pair with a bias in common has a cosine of -0.6, and the one with only a class 0.6.
    assert (float(apart), float(together)) == approx((0.6, (1 - 0.6) / 2))


def test_end_lets_no_bias_value_cancel_another():
    apart, _ = end.terms(T([RIGHT, RIGHT, RIGHT, LEFT]), T([0, 0, 1, 1]), T([0, 0, 1, 1]))
    assert float(apart) == approx(1)


def test_flac():
    # The anchor in the middle keeps two pairs. With one each, the others' shares are 1 either way.
    features, captured = T([RIGHT, UP, UP]), T([RIGHT, LEFT, LEFT])
    near, far, opposite = 1 / (1 + 1e-3), 1 / (1 + 2**0.5), 1 / 3
    found = [far / (far + near), near / (far + near)]
    wanted = [each / (2 - opposite - near) for each in (1 - opposite, 1 - near)]
    terms = [(p - q) * log(p / q) for p, q in zip(found, wanted, strict=True)]
    assert float(flac.divergence(features, captured, CLASSES, 1)) == pytest.approx(
        sum(terms) / 4, rel=1e-3
    )


def test_fairkl_info_nce():
    loss = fairkl.info_nce(FEATURES @ FEATURES.T, Pairs.by(CLASSES), margin=0.5)
    # Both anchors have a positive at 0, and a negative at -1 or 0. The third has no positive.
    assert float(loss) == approx((log(e**-0.5 + e**-1) + log(e**-0.5 + 1)) / 2)


def test_fairkl_penalty():
    features = T([RIGHT, RIGHT, UP, [0.6, 0.8]])
    classes, biases = Pairs.by(T([0, 0, 0, 1])), Pairs.by(T([0, 0, 1, 1]))
    # In one class, cosines are 1 with a shared bias and 0 without. In two, 0.8 and 0.6.
    expected = (1 - 0) ** 2 + (0.8 - 0.6) ** 2 - 0 + 0.8
    assert float(fairkl.penalty(features @ features.T, classes, biases)) == approx(expected)


def test_fairkl_penalises_unequal_spreads():
    features = T([RIGHT, UP, UP])
    classes, biases = Pairs.by(T([0, 0, 0])), Pairs.by(T([0, 0, 1]))
    # With a shared bias the one cosine is 0. Without, they are 0 and 1.
    expected = 0.5**2 + 0.5**2 - 0.5
    found = fairkl.penalty(features @ features.T, classes, biases)
    assert float(found) == pytest.approx(expected, abs=1e-3)


def test_biascon():
    # The first anchor's positive leads its rival by 1, the second's ties, and the third has none.
    expected = (log(1 + e ** (-1 / 0.07)) + log(2) + 0) / 3
    assert float(biascon.contrastive_loss(FEATURES, CLASSES, BIASES)) == approx(expected)


def test_biascon_draws_rare_cells_more_often_up_to_a_cap():
    # 1 / p(bias | class) is 2, 2 and 1.
    assert method("biascon").chance_ends.tolist() == [2, 4, 5]
    assert method("biascon", biascon_oversample=1.5).chance_ends.tolist() == [1.5, 3, 4]


@pytest.mark.parametrize(
    "loss",
    [
        lambda z, y: end.terms(z, y, y)[1],
        lambda z, y: flac.divergence(z, torch.eye(2)[y], y, 0.5),
        lambda z, y: fairkl.penalty(z @ z.T, Pairs.by(y), Pairs.by(y)),
        lambda z, y: biascon.contrastive_loss(z, y, y),
    ],
)
def test_without_a_conflicting_image_a_loss_on_pairs_is_zero_with_no_gradient(loss):
    features = T([RIGHT, RIGHT, UP, LEFT], requires_grad=True)
    value = loss(features, T([0, 0, 1, 1]))
    value.backward()
    assert value.item() == 0
    assert not features.grad.any()


def test_lnl():
    lnl = method(
        "lnl", odds([1, 3]), lnl_entropy=0.5, lnl_reversal=0.1, freeze=True, backbone="resnet18"
    )
    own, adversarys = lnl.losses(batch(odds([1, 1]), rows=[0]))
    entropy = -(log(1 / 4) / 4 + 3 * log(3 / 4) / 4)
    assert float(adversarys) == approx(log(4))
    assert float(own) == approx(log(2) - 0.5 * entropy - 0.1 * log(4))


def test_di_trains_each_image_on_its_own_head_and_predicts_with_their_mean():
    di = method("di")
    di.heads.weight.data.zero_()
    di.heads.bias.data = odds(1, 3, 4, 1)
    loss = di.step(batch(), [])
    assert loss.item() == approx((log(4) + log(5 / 4) + log(5)) / 3)
    assert di.run.network.head.bias.tolist() == approx([log(4) / 2, log(3) / 2])


def test_hsic():
    pairs = torch.block_diag(torch.ones(2, 2), torch.ones(2, 2))
    crossed = pairs[[0, 2, 1, 3]][:, [0, 2, 1, 3]]
    # Off the diagonal each has four ones: (overlap + 4 · 4 / 6 - 4) / 4.
    assert float(rebias.hsic(pairs, pairs)) == approx(2 / 3)
    assert float(rebias.hsic(pairs, crossed)) == approx(-1 / 3)
    assert float(rebias.hsic(pairs[:3, :3], pairs[:3, :3])) == 0


def test_rebias_pushes_the_two_networks_opposite_ways():
    values = torch.randn(8, 2, generator=torch.Generator().manual_seed(0))
    own, other = values.clone().requires_grad_(), values.clone().requires_grad_()
    made, flat = method("rebias"), torch.zeros(8, 2)
    made.local = SimpleNamespace(features=lambda images: other, head=lambda features: flat)
    labels = torch.zeros(8, dtype=torch.int64)
    loss = made.loss(SimpleNamespace(features=own, logits=flat, labels=labels, images=None))
    loss.backward()
    assert loss.item() == approx(2 * log(2))
    assert own.grad.any()
    assert torch.allclose(own.grad, -other.grad)
    dependence = [
        rebias.hsic(rebias.kernel(z), rebias.kernel(values)) for z in (own, own - own.grad)
    ]
    assert dependence[1] < dependence[0]


def test_rubi():
    rubi = method("rubi")
    rubi.local = SimpleNamespace(features=lambda images: odds([3, 1]), head=lambda z: 0 * z)
    rubi.mask = lambda features: features
    # The mask is 3/4 and 1/2, which leaves logits of log 8 and log 2.
    loss = rubi.loss(batch(odds([16, 4]), rows=[0]))
    assert float(loss) == approx(log(10 / 8) + log(4 / 3) + log(2))


def test_learned_mixin():
    mixin = method("learned_mixin", mixin_entropy=0.5)
    mixin.local = SimpleNamespace(eval=lambda: lambda images: odds([3, 1]))
    mixin.gate = lambda features: T([[log(e**2 - 1)]])
    # A gate of 2 squares the odds.
    entropy = -(0.9 * log(0.9) + 0.1 * log(0.1))
    assert float(mixin.loss(batch(odds([1, 3]), rows=[0]))) == approx(log(12 / 9) + entropy / 2)


def test_the_local_network_sees_no_shape():
    images = torch.randint(256, (2, 4, 4, 3), generator=torch.Generator().manual_seed(0))
    network = LocalNetwork(2).eval()
    assert torch.allclose(network(images), network(images.flip(1).transpose(1, 2)), atol=1e-6)
    assert not torch.allclose(network(images), network(images.flip(3)), atol=1e-6)


def test_lff():
    lff = method("lff", odds([1, 1], [1, 3]), lff_q=0.5, lff_memory=0.75)
    both = batch(odds([1, 1], [1, 1]), rows=[0, 1])
    # As shares of the class's largest, the twin's losses are 1/2 and 1, and the network's both 1.
    twins = 0.5 * (0.5**0.5 * log(2) + 0.25**0.5 * log(4))
    assert float(lff.loss(both)) == approx((twins + (1 / 3 + 1 / 2) * log(2)) / 2)
    lff.loss(batch(odds([1, 7], [1, 1]), rows=[0, 1]))
    assert lff.mean_losses[1].tolist() == approx([0.75 * log(2) + 0.25 * log(8), log(2), -1])


def test_jtt_repeats_its_errors_and_starts_again():
    jtt, loaded = method("jtt", jtt_repeats=20), []
    assert jtt.chances() is None
    jtt.run.autocast, jtt.run.all_logits = torch.no_grad, lambda: odds([2, 1], [1, 2], [1, 2])
    jtt.run.new_network = lambda: SimpleNamespace(state_dict=lambda: "fresh")
    jtt.run.network.load_state_dict = loaded.append
    jtt.stages()[1].start()
    assert (jtt.chances().tolist(), loaded) == ([1, 20, 1], ["fresh"])


def test_debian():
    # The memberships are 3/4 and 1/2, and the true class's chances 1/2 and 1/4.
    debian = method("debian", odds([3, 1], [1, 1]))
    loss = debian.loss(batch(odds([1, 1], [1, 3]), rows=[0, 1]))
    lead = (3 / 8 + 1 / 8) / (5 / 4) - (1 / 8 + 1 / 8) / (3 / 4)
    weighted = (log(2) * (1 + 1 / 4) + log(4) * (1 + 1 / 2)) / 2
    assert float(loss) == approx(weighted - log(lead) - log(1 - 1 / 4))


def test_lle_weights_its_heads_by_the_kind_of_image():
    head = HeadEnsemble(2, classes=2, kinds=2).requires_grad_(False)
    for layer, values in ((head.heads, T([4.0, 0, 0, 8])), (head.kind, odds(3, 1))):
        layer.weight.zero_()
        layer.bias.copy_(values)
    assert head(T([RIGHT]))[0].tolist() == approx([3, 2])


def test_disc_finds_the_concept_whose_pull_differs_between_environments():
    towards = concepts.directions(T([[2.0, 0], [0, 0], [0, 0]]), T([0, 1, 1]))
    assert towards.tolist() == [RIGHT, LEFT]
    # The first feature goes with class 0 in one environment only; the second with class 1 in both.
    features, labels = T([[4.0, 0], [0, 2], [0, 0], [0, 2]]), T([0, 1, 0, 1])
    sensitivity, dominant = concepts.sensitivities(
        features, torch.zeros(4, 2), labels, T([0, 0, 1, 1]), torch.eye(2)
    )
    assert (sensitivity.tolist(), dominant.tolist()) == ([0.25, 0], [0, 1])


def test_dfrs_regression_agrees_with_scikit_learn():
    features = torch.randn(90, 6, generator=torch.Generator().manual_seed(0))
    labels = (features[:, :3] + features[:, 3:] / 2).argmax(dim=1)
    [fitted] = dfr.l1_logistic(features[None], torch.eye(3)[labels][None], c=0.2)
    oracle = LogisticRegression(C=0.2, l1_ratio=1, solver="saga", tol=1e-7, max_iter=5000)
    oracle.fit(features.numpy(), labels.numpy())
    assert fitted[:-1].T.numpy() == pytest.approx(oracle.coef_, abs=5e-3)
    assert (fitted == 0).any()


def test_dfr_unlearns_a_bias_that_its_rows_still_have():
    torch.manual_seed(0)
    labels = torch.arange(400) % 2
    bias = torch.where(torch.arange(400) < 320, labels, 1 - labels)
    features = torch.stack([100 + labels + torch.randn(400), 5.0 * bias, torch.ones(400)], dim=1)
    dfr.refit(head := torch.nn.Linear(3, 2), features, labels, 2 * labels + bias, c=1)
    is_right = (head(features).argmax(dim=1) == labels).float()
    assert is_right[320:].mean() > 0.6
    assert is_right[:320].mean() > 0.6


def test_colour_jitter_changes_its_share_of_the_images():
    torch.manual_seed(0)
    images = T([200.0, 50, 50]).expand(400, 2, 2, 3)
    is_changed = (jittered(images, 0.8) != images).flatten(1).any(dim=1)
    assert is_changed.float().mean() == pytest.approx(0.8, abs=0.06)
    assert _hue_turned(T([255.0, 0, 0]), T(2 * math.pi / 3)).tolist() == approx([0, 255, 0])

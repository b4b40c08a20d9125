from audiofx.extend import check_stage


def test_entropy():
    check_stage("own_entropy")


def test_flux():
    check_stage("own_flux", {"reach": 3}, after=[{"stft": {"spectrum": "magnitude"}}])

from billing.money import percent_of


def worth(coupon, eligible):
    if coupon is None:
        return 0
    if coupon.percent is not None:
        return percent_of(eligible, coupon.percent)
    return min(coupon.cents, eligible)


def spread(cents, weights):
    """Split the cents in proportion to the weights."""
    total = sum(weights)
    if not total:
        return [0] * len(weights)
    shares = [cents * weight // total for weight in weights]
    by_loss = sorted(range(len(weights)), key=lambda index: -(cents * weights[index] % total))
    for index in by_loss[: cents - sum(shares)]:
        shares[index] += 1
    return shares

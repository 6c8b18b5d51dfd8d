from collections import Counter

from billing.money import percent_of


def tax_by_class(lines, rates):
    nets = Counter()
    for line in lines:
        nets[line.tax_class] += line.amount - line.discount
    return {tax_class: percent_of(net, rates[tax_class]) for tax_class, net in nets.items()}

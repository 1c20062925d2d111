"""GraySHAP: permutations, with a control variate that is learnt from gradients."""

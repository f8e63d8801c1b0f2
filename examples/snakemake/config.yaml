reference: ref.fa
quality: 20

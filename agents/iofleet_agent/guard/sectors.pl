# sectors.py in Perl, which is quicker and on more workers. That file explains the rules.
use strict;
# Products wrap around at 64 bits.
use integer;

my ($start, $at, $end, $deadline) = @ARGV;
my ($zeros, $ones, $margin) = ("\0" x 512, "\xff" x 512, 2048);
my ($old_factor, $factor) = unpack "q>2", pack "H*", "9E37FFFFFFFC000161C8864680B583EB";
my ($data, $last_place, $met_five_byte_heads) = ("\0" x $margin, 0, 0);

sub distinct { my %seen; @seen{ split //, $_[0] } = (); scalar keys %seen }
sub head { substr($data, $_[0], $_[1]) =~ /^(.*[^\0])/s ? $1 : "" }
sub old_next { $_[0] * $old_factor >> 3 & (1 << 61) - 1 }

sub formula {
    my ($first, $second, $third, $fourth) = unpack "q<4", substr $data, $_[0], 32;
    return 0 unless $first << 16;
    if ($second == 2 * $first && $third == 3 * $first) {
        return 32 if $fourth == 5 * $first && $first >> 24;
        return distinct(substr $data, $_[0], 8) >= 6 ? 24 : 0;
    }
    $second == $first * $factor || $second == old_next($first) ? 16 : 0;
}

sub predicts {
    my ($word, $found) = map { unpack "q<", substr $data, $_, 8 } @_[0, 1];
    my $unused = 64 - 8 * $_[2];
    $word && grep { !(($_ ^ $found) << $unused) } $word * $factor, old_next($word);
}

sub carries_on {
    my ($at, $head) = @_;
    return 0 unless $head;
    for my $back (0 .. 7) {
        my $length = $back + $head < 8 ? $back + $head : 8;
        predicts($at - $back - $_, $at - $back, $length) and return 1 for 8, 32, 64, 128;
    }
    0;
}

sub five_byte_heads {
    my @heads = map { head($_[0] + 512 * $_, 512) } 0 .. 3;
    my $joined = join "", @heads;
    return 0 if grep { length() < 3 || length() > 5 } @heads;
    $joined =~ /[\x80-\xff]/ && 10 * distinct($joined) > 6 * length $joined;
}

sub passes {
    my $at = shift;
    my $sector = substr $data, $at, 512;
    return 1 if $sector eq $zeros || $sector eq $ones;
    if (substr($sector, 5) eq substr $zeros, 5) {
        return 1 if $met_five_byte_heads ||= grep { five_byte_heads($at - 512 * $_) } 0 .. 3;
    } elsif (substr($sector, 20) eq substr $zeros, 20) {
        return 1 if predicts($at, $at + 8, 2);
    }
    my $is_scrap = ($sector =~ tr/\0//c) <= 160;
    return 1 if $is_scrap && carries_on($at, length head($at, 8));
    for my $place (($is_scrap ? -31 : 0) .. 511) {
        my $length = formula($at + $place) or next;
        next unless $place + $length > 0 && ($is_scrap || $place + $length <= 512);
        $last_place = $place >= 0 && $place <= 480 ? $place : 0;
        return 1;
    }
    0;
}

binmode STDIN;
$start -= $margin;
while (1) {
    my $more = read STDIN, $data, 1 << 20, length $data;
    $data .= "\0" x $margin unless $more;
    my $stop = $start + length($data) - $margin;
    $stop = $end if $end < $stop;
    if ($stop > $at) {
        for (my $each = $at - $start; $each < $stop - $start; $each += 512) {
            next if formula($each + $last_place) || passes($each);
            print $start + $each, " unknown";
            exit;
        }
        $at = $stop;
        last if $at == $end || time >= $deadline;
    }
    last unless $more;
    my $done = length($data) - 2 * $margin;
    $start += $done, $data = substr $data, $done if $done > 0;
}
print $at;

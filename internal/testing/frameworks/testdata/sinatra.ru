# frozen_string_literal: true

require 'sinatra/base'

class Shop < Sinatra::Base
  enable :method_override

  post('/redeem') { "saw #{params[:code]}" }
  post('/coupons/:code') { |code| "saw #{code}" }
  post('/order') { "saw #{params[:order][:code]}" }

  post '/spend' do
    record = File.join(ENV.fetch('DATA'), params[:code])
    next 'used' if File.exist?(record)

    sleep 0.3
    File.write(record, '')
    'redeemed'
  end
end

run Shop
